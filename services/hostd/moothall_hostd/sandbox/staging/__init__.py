"""Runs a main-thread command in a staging copy, for a mechanism that cannot hide or freeze a file.

The staging copy has what the command's view allows and no more. What the command changes there is
written back to the workspace when it ends, as far as the view lets it write.
"""
