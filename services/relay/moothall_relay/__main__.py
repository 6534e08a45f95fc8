from moothall_relay.cli import main

main("relay")
