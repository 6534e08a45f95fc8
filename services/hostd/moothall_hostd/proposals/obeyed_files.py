"""The files that tools run or obey by themselves, with nobody asking for it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from moothall_hostd.policy.protected import folded
from moothall_hostd.proposals.edits import Edit, File
from moothall_hostd.workspace.git import Git, GitFailed
from moothall_hostd.workspace.host_paths import children, real
from moothall_hostd.workspace.paths import Workspace

# In lower case, as in a .gitignore.
_BY_NAME = {
    "an editor runs or obeys it": """
        .vscode/ *.code-workspace .idea/ .run/ .zed/ .helix/ .devcontainer/ .devcontainer.json
        .dir-locals.el .exrc .nvimrc .nvim.lua .lazy.lua *.sublime-project .gitpod.yml""",
    "CI runs it": """
        **/.github/workflows/ **/.github/actions/ action.yml action.yaml .gitlab-ci.yml .gitlab/
        .circleci/ .buildkite/ .forgejo/ .gitea/ .woodpecker* .ci/ .travis.yml .drone.yml
        jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml cloudbuild.yaml""",
    "git runs it as a hook": """
        .husky/ .githooks/ .hooks/ githooks/ git-hooks/ .pre-commit-config.yaml lefthook*.yml
        .lefthook* .lintstagedrc* lint-staged.config.* .overcommit.yml""",
    "git obeys it": ".gitattributes .gitmodules .gitconfig .lfsconfig codeowners head !head/",
    "it decides which files are private": ".gitignore",
    "a shell obeys it on entering the folder": """
        .envrc .direnv/ mise.toml .mise.toml .mise/ .tool-versions shell.nix flake.nix""",
    "agents obey it": """
        agents.md claude.md gemini.md skill.md .agents/ .claude/ .codex/ .cursor/ .gemini/
        .moothall/ .opencode/ opencode.json .mcp.json .cursorrules .windsurfrules .clinerules
        copilot-instructions.md""",
    "an install or a build runs it": """
        setup.py setup.cfg pyproject.toml build.rs .cargo/ binding.gyp .yarnrc .yarnrc.yml .yarn/
        .pnpmfile.cjs gemfile *.gemspec build.gradle build.gradle.kts settings.gradle
        settings.gradle.kts gradlew gradle-wrapper.* mvnw .mvn/ makefile gnumakefile""",
    "tools load it as code": """
        conftest.py sitecustomize.py usercustomize.py *.pth noxfile.py tox.ini .eslintrc.*js
        .prettierrc.*js *.config.js *.config.cjs *.config.mjs *.config.ts""",
}
_SPECS = {mark: GitIgnoreSpec.from_lines(names.split()) for mark, names in _BY_NAME.items()}
_MANIFESTS = ("package.json", "composer.json")


class ObeyedFiles:
    """Tells which files tools act on: by their names, and by the host's git settings. It blocks."""

    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.root
        self._by_git = set[Path]()
        # A workspace need not be a repository.
        with suppress(GitFailed):
            self._by_git.update(_hooks_and_settings(workspace))

    def marks_for(self, edit: Edit) -> list[str]:
        name, path = folded(edit.path), self._root / edit.path
        marks = [mark for mark, spec in _SPECS.items() if spec.match_file(name)]
        if not marks and not self._by_git.isdisjoint([path, *path.parents]):
            marks.append("your git settings run or obey it")
        if folded(path.name) in _MANIFESTS and _scripts(edit.before) != _scripts(edit.after):
            marks.append("it changes scripts that an install can run")
        return marks


def _hooks_and_settings(workspace: Workspace) -> Iterator[Path]:
    """Where git looks for hooks, and the files that its settings include, existing or not."""
    git, root = Git(workspace.git), workspace.root
    hooks = real(root / git.run(root, ["rev-parse", "--git-path", "hooks"], {}).removesuffix("\n"))
    yield hooks
    yield from map(real, children(hooks))
    top = Path(git.run(root, ["rev-parse", "--show-toplevel"], {}).removesuffix("\n"))
    listed = git.run(top, ["config", "--list", "--null", "--includes", "--show-origin"], {})
    fields = listed.split("\0")[:-1]
    for origin, setting in zip(fields[::2], fields[1::2], strict=True):
        key, _, value = setting.partition("\n")
        if key.startswith(("include.", "includeif.")):
            yield real((top / origin.removeprefix("file:")).parent / value)


def _scripts(manifest: File | None) -> object:
    if manifest is None:
        return None
    try:
        return json.loads(manifest.content).get("scripts")
    except (ValueError, AttributeError, RecursionError):
        # Another parser may read it, so any change counts.
        return manifest.content
