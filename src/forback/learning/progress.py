"""A progress bar that appears once a job has run for a while."""

import time
from typing import Any, Self

_PATIENCE = 2.0  # seconds


class Progress:
    def __init__(self, shown: bool | None) -> None:
        """None shows it only in a terminal or a notebook."""
        self._shown, self._due = shown, time.monotonic() + _PATIENCE
        self._bar: Any = None
        self.begin("fitting", None)

    def begin(self, description: str, passes: int | None) -> None:
        self._state: dict[str, Any] = {"description": description, "total": passes, "completed": 0}
        self._task = None

    def tick(self) -> None:
        self._state["completed"] += 1
        if self._shown is False or time.monotonic() < self._due:
            return
        self._bar = self._bar or self._new_bar()
        if self._task is None:
            for old in self._bar.task_ids:
                self._bar.remove_task(old)
            self._task = self._bar.add_task(**self._state)
        self._bar.update(self._task, completed=self._state["completed"])

    def _new_bar(self) -> Any:
        from rich import console, progress  # only long jobs pay for this import

        output = console.Console(stderr=True, force_terminal=self._shown)
        columns = "{task.description}", progress.BarColumn(), "{task.completed:.0f} passes"
        bar = progress.Progress(
            *columns,
            progress.TimeElapsedColumn(),
            console=output,
            transient=True,
            redirect_stdout=False,
            disable=not (output.is_terminal or output.is_jupyter),
        )
        bar.start()
        return bar

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None and not self._bar.disable:
            self._bar.stop()
