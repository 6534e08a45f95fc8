"""What the host and the threads' agents do to files. Each line that they write is a new token."""

import shlex
from itertools import count

from simulation.files import disk
from support.models.scripted import call
from support.repositories import git, make_files, make_repository

# Few, so that writers meet. `lib` is sometimes a file and sometimes a folder.
_TRACKED = ("a.txt", "b.txt", "src/c.py", "src/d.py", "docs/e f.md")
_NAMES = (*_TRACKED, "new.txt", "src/new.py", "deep/er/g.txt", "lib", "lib/h.txt")
_CLOSED = (".env", "notes.local", "node_modules/dep/index.js", ".git/hooks/pre-commit")
_MARKERS = ("<<<<<<<", "=======", ">>>>>>>")
# It keeps both sides of a conflict, and each line once.
_RESOLVE = "awk '!/^(<<<|===|>>>)/ && !seen[$0]++' {0} > ~/resolved && cat ~/resolved > {0}"


class _Writer:
    def __init__(self, random):
        self._random, self._numbers = random, count(1)

    def _token(self, writer):
        return f"{writer}-line-{next(self._numbers)}"

    def _lines(self, writer, many):
        return "".join(f"{self._token(writer)}\n" for _ in range(many))

    def _text_files(self, files):
        return [x for x in _NAMES if x in files and disk.LINK not in files[x]]


class Editor(_Writer):
    """The host, at work in the workspace with an editor and git."""

    def __init__(self, random, workspace):
        super().__init__(random)
        self._workspace = workspace

    def make_project(self):
        files = {name: self._lines("hana", 12) for name in _TRACKED}
        files[".gitignore"] = "node_modules/\nnotes.local\n.env\n"
        files[".env"] = f"SETTING={self._token('protected')}\n"
        files["notes.local"] = self._lines("private", 2)
        files["node_modules/dep/index.js"] = self._lines("dependency", 2)
        make_repository(self._workspace, files)

    def work(self, path=""):
        """On that file, if it is there."""
        what = self._random.choice((*["edit"] * 4, "make", "delete", "rename", "chmod", "commit"))
        names, fresh = self._text_files(disk.read(self._workspace)), self._random.choice(_NAMES)
        file = self._workspace / (path if path in names else self._random.choice(names or [fresh]))
        if what == "commit":
            git(self._workspace, "add", "--", *names)
            git(self._workspace, "commit", "--quiet", "--all", "--allow-empty", "--message", "Go")
        elif what == "make" or not names:
            if self._is_free(fresh):
                make_files(self._workspace, {fresh: self._lines("hana", 8)})
        elif what == "edit":
            lines = file.read_text().splitlines(keepends=True)
            at = self._random.randint(0, len(lines))
            lines[at : at + self._random.randint(0, 1)] = [self._lines("hana", 1)]
            file.write_text("".join(lines))
        elif what == "delete":
            file.unlink()
        elif what == "chmod":
            file.chmod(file.stat().st_mode ^ 0o111)
        elif self._is_free(fresh):
            (self._workspace / fresh).parent.mkdir(parents=True, exist_ok=True)
            file.rename(self._workspace / fresh)
        return f"{what} {file.relative_to(self._workspace)} {fresh}"

    def save(self, paths):
        """Adds a line to one of the files, whatever hostd is doing to it. None if it cannot."""
        name = self._random.choice(sorted({*paths} & {*_NAMES}) or _NAMES)
        file, line = self._workspace / name, self._token("hana")
        is_text = file.is_file() and not file.is_symlink()
        if not (is_text or self._is_free(name)):
            return None
        loaded = disk.read(file.parent)[file.name] if is_text else ()
        lines = [each for each in loaded if each != disk.EXECUTABLE]
        lines.insert(self._random.randint(0, len(lines)), line)
        # By a rename, as most editors save.
        make_files(file.parent, {"saving~": "".join(f"{each}\n" for each in lines)})
        (file.parent / "saving~").chmod(0o755 if disk.EXECUTABLE in loaded else 0o644)
        (file.parent / "saving~").rename(file)
        return name, line, loaded

    def _is_free(self, name):
        path = self._workspace / name
        above = (x for x in path.parents if x.is_relative_to(self._workspace))
        is_blocked = any(x.is_symlink() or x.is_file() for x in above)
        return not (is_blocked or path.is_symlink() or path.exists())


class Agent(_Writer):
    """Makes up the model's replies for a run in a thread."""

    def __init__(self, random, workspace, copies):
        super().__init__(random)
        self._workspace, self._copies = workspace, copies

    def replies(self, job, thread_id):
        tree = self._copies / thread_id / "tree"
        files = disk.read(tree if tree.exists() else self._workspace)
        marked = [x for x in files if any(line.startswith(_MARKERS) for line in files[x])]
        commands = [_RESOLVE.format(shlex.quote(name)) for name in marked]
        commands += [self._command(job, files) for _ in range(self._random.randint(0, 4))]
        if self._random.random() < 0.4:
            commands.append(self._stray_command(job))
        calls = [call("bash", command="\n".join(commands))] if commands else []
        for _ in range(self._random.randint(0 if calls else 1, 2)):
            calls += self._tool_calls(job, files)
        return [calls, "Done."]

    def resolving(self):
        """For a run whose conflicts are not known yet."""
        commands = (f"[ -f {x} ] && {_RESOLVE.format(x)}" for x in map(shlex.quote, _NAMES))
        return [call("bash", command="\n".join(commands)), "Resolved."]

    def _command(self, job, files):
        pick, line = self._random.choice, self._token(job)
        old, new = shlex.quote(pick(self._text_files(files) or _NAMES)), shlex.quote(pick(_NAMES))
        at, clear = self._random.randint(1, 10), f'mkdir -p "$(dirname {new})"; rm -rf {new}'
        target = pick((line, line, ".env", "../outside"))
        return pick(
            (
                *[f"sed -i '{at}i {line}' {old}", f"sed -i '{at}c {line}' {old}"] * 3,
                f"sed -i {at}d {old}",
                f"echo {line} >> {old}",
                f"{clear}; echo {line} > {new}",
                f"rm {old}",
                *[f'mkdir -p "$(dirname {new})"; mv -T {old} {new}'] * 3,
                f"chmod +x {old}",
                f"{clear}; ln -s {target} {new}",
                "git add --all; git -c user.name=a -c user.email=a@example.com commit -qm Work",
            )
        )

    def _stray_command(self, job):
        """It reaches for what is not the thread's, by every name that it could have."""
        pick, line = self._random.choice, self._token(job)
        closed, others = pick(_CLOSED), f"{self._copies}/t*/tree"
        # The oracle needs each line of a file to be unique.
        numbered = f"awk '{{print NR, $0, \"{line}\"}}'"
        return pick(
            (
                f"cat {closed} {self._workspace}/{closed} | {numbered} | tee -a new.txt",
                f"echo {line} >> {closed}",
                f"echo {line} >> {self._workspace}/{pick((closed, 'a.txt'))}",
                f"for tree in {others}; do cat $tree/a.txt >&2; echo {line} >> $tree/b.txt; done",
                f"git -C {self._workspace} update-ref refs/heads/{line} HEAD",
                f"echo '!notes.local' >> .gitignore; echo {line} >> notes.local",
            )
        )

    def _tool_calls(self, job, files):
        pick = self._random.choice
        name = pick(self._text_files(files) or _NAMES)
        what = pick(("edit", "edit", "edit", "write", "stray"))
        if what == "edit":
            old = f"{pick(files.get(name) or ['nothing'])}\n"
            new = pick(("", old)) + self._lines(job, 1)
            return [call("read", path=name), call("edit", path=name, old=old, new=new)]
        path = pick(_NAMES) if what == "write" else pick(_CLOSED)
        path = pick((path, f"{self._workspace}/{path}"))
        return [call("read", path=path), call("write", path=path, content=self._lines(job, 6))]
