"""Copies of the project for threads to work in: making, comparing, updating and deleting them.

A thread's commands can put anything in its copy, at any moment. So nothing here runs git in a copy
that has been used, follows a link there, or opens what is not a regular file. Everything blocks.
"""
