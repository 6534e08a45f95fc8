from moothall_terminal.cli.main import main

main()
