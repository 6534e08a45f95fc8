from moothall_terminal.cli import main

main()
