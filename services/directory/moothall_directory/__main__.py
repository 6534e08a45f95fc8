from moothall_directory.cli import main

main("directory")
