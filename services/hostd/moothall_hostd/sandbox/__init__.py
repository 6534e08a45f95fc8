"""Confines the agent's commands. docs/reference/sandbox.md says what each mechanism holds."""

from moothall_hostd.sandbox.choice import Mechanism, choose_sandbox, probe
from moothall_hostd.sandbox.confinement import Confinement, Reach, Sandbox

__all__ = ["Confinement", "Mechanism", "Reach", "Sandbox", "choose_sandbox", "probe"]
