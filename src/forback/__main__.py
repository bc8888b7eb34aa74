from forback.cli import main

main()
