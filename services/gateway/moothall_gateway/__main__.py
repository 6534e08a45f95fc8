from moothall_gateway.cli import main

main("gateway")
