"""Runs a main-thread command in a staging copy, where a secret that the host saves never appears.

The staging copy has what the command's view allows and no more. What the command changes there is
written back to the workspace when it ends, as far as the view lets it write.
"""
