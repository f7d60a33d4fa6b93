"""The command line: options, questions and printing. `main.COMMANDS` lists the file of each command."""
