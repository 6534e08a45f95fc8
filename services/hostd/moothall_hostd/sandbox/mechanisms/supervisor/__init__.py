"""Makes a command's sockets for it, so that they reach only its own servers and its proxy.

The supervisor runs alone, on the standard library, inside the sandbox and as the command's parent.
A seccomp filter hands it each `socket`, `bind`, `listen` and `connect`. It never lets such a call
go on, because another thread could change the address or the descriptor after the check. It makes
the call itself, with its own copy of both. If the command kills it, those calls fail. The command
can also stop it at any point, so it holds on to whatever a check relies on.

Under Landlock it changes files' modes, owners and times for the command in the same way.
"""
