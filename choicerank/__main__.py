from choicerank.cli import main

main()
