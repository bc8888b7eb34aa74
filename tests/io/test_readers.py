import gzip
from datetime import date

import pytest

import forback as fb


@pytest.fixture
def saved(tmp_path):
    def save(text, name="data.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


def as_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n"


SAVINGS = pytest.mark.parametrize("saving", [str, as_on_windows, str.rstrip])
PRICES = "Date,Close,note\n2024-01-30,1.5,up\n2024-01-31,NA,\n2024-02-01,2,down\n"
TAGGED = [(0, "#", "SYM"), (0, '"', "PUNCT"), (0, "NA", "X"), (1, "#win", "X"), (1, "go", "VERB")]


@SAVINGS
def test_a_table_gives_the_columns_under_the_names_asked_for(saved, saving):
    frame = fb.read_table(saved(saving(PRICES)), "note", dates="date", numbers=["close"])
    assert frame.to_dict(as_series=False) == {
        "note": ["up", None, "down"],
        "date": [date(2024, 1, 30), date(2024, 1, 31), date(2024, 2, 1)],
        "close": [1.5, None, 2],
    }


def test_a_table_is_read_whole_with_a_warning_for_what_is_left_out(saved):
    path = saved("id;size\na;1,5\nb;-999\nc;3,25\nTotal;4,75\n")
    with pytest.warns(UserWarning, match="data.txt has a footer in row 5"):
        frame = fb.read_table(path, missing=-999)
    assert frame.rows() == [("a", 1.5), ("b", None), ("c", 3.25)]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PRICES, {"columns": "open"}, "data.txt has no column 'open', only 'Date', 'Close'"),
        (PRICES, {"numbers": "note"}, "'up' in row 2, column 'note'.* list it in missing="),
        (PRICES, {"dates": "note"}, "no date in row 3"),
        (PRICES, {"decimal": "comma"}, "decimal must be"),
        ("day,x\n2024-01-01,1\nsoon,2\n2024-01-03,1\n", {"dates": "day"}, "dates of one form"),
        ("a;b\n1,234;2\n", {}, 'pass decimal="." or ","'),
        ("a,b\n1,2\n,\n3,4\n", {}, 'pass blank_rows="skip", or blank_rows="missing" if'),
        (">a\nACGT\n", {}, "use read_fasta"),
    ],
)
def test_a_bad_table_is_explained_in_terms_of_the_arguments(saved, text, options, message):
    with pytest.raises(ValueError, match=message):
        fb.read_table(saved(text), **options)


@SAVINGS
def test_fasta_records_come_in_upper_case(saved, saving):
    path = saved(saving(">one first\nacgt\nNN\n\n>two\nTT\n"))
    assert fb.read_fasta(path) == {"one": "ACGTNN", "two": "TT"}
    packed = path.with_suffix(".fa.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    assert fb.read_fasta(str(packed)) == fb.read_fasta(path)


@pytest.mark.parametrize(
    ("text", "message"), [(">a\nA\n>a\nC\n", "two records named 'a'"), (PRICES, 'begin with ">"')]
)
def test_bad_fasta_is_refused(saved, text, message):
    with pytest.raises(ValueError, match=message):
        fb.read_fasta(saved(text))


@SAVINGS
@pytest.mark.parametrize("separator", ["\t", " ", " _ _ ", "\t_\t"])
def test_tagged_words_are_told_from_comments(saved, saving, separator):
    text = '-DOCSTART-|O\n\n# id = 1\n#|SYM\n"|PUNCT\nNA|X\n \n\n# a remark\n#win|X\ngo|VERB\n'
    assert fb.read_conll(saved(saving(text.replace("|", separator)))).rows() == TAGGED


def test_conllu_gives_forms_and_universal_tags(saved):
    rows = ["1-2 don't _ _ _", "1 do do AUX VBP", "2 n't not PART RB", "2.1 go go VERB VB"]
    path = saved(
        "# text = don't\n" + "".join(r.replace(" ", "\t") + "\t_" * 5 + "\n" for r in rows)
    )
    assert fb.read_conll(path).rows() == [(0, "do", "AUX"), (0, "n't", "PART")]
    assert fb.read_conll(path, word=2, tag=4).rows() == [(0, "do", "VBP"), (0, "not", "RB")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\tDET\ndog\n", {}, "'dog' in line 2, but needs 2 fields"),
        ("a,DET\n", {}, "only 'a,DET' in line 1"),
        ("a\tDET\n", {"tag": 2}, "no field 2"),
        ("# nothing at all\n", {}, "no words"),
    ],
)
def test_bad_tagged_words_are_placed(saved, text, options, message):
    with pytest.raises(ValueError, match=message):
        fb.read_conll(saved(text), **options)


def test_another_encoding_must_be_named(saved):
    path = saved("café\tNOUN\n", encoding="cp1252")
    with pytest.raises(ValueError, match=r'not UTF-8 text.*encoding="cp1252"'):
        fb.read_conll(path)
    assert fb.read_conll(path, encoding="cp1252")["word"][0] == "café"
