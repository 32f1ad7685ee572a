"""Debian's packages, unpacked into a folder. apt keeps its state there, not in this machine's."""

import os
import subprocess

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Archive:
    """The packages of this machine's release for one processor, or those of another `suite`."""

    def __init__(self, scratch, architecture, suite=None):
        self.scratch = scratch
        for folder in ("lists/partial", "archives/partial"):
            (scratch / folder).mkdir(parents=True)
        (scratch / "status").touch()
        settings = {
            "Dir::State": scratch,
            "Dir::State::status": scratch / "status",
            "Dir::Cache": scratch,
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
        }
        if suite:
            sources = scratch / "sources.list"
            sources.write_text(f"deb [signed-by={_KEYRING}] {mirror()} {suite} main\n")
            settings |= {"Dir::Etc::sourcelist": sources, "Dir::Etc::sourceparts": "-"}
            settings |= {"APT::Update::Error-Mode": "any"}
        self._options = ["-qq", *(f"-o{name}={value}" for name, value in settings.items())]
        # Among this machine's own sources, a third party's may lack the processor.
        subprocess.run(["apt-get", *self._options, "update"], check=bool(suite))

    def carries(self, package):
        names = subprocess.check_output(["apt-cache", *self._options, "pkgnames", package])
        return package in names.decode().split()

    def unpack(self, packages, root):
        """Links to absolute paths are made to stay inside `root`."""
        download = ["apt-get", *self._options, "download", *packages]
        subprocess.run(download, check=True, cwd=self.scratch)
        for package in self.scratch.glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, root], check=True)
            package.unlink()
        for link in [path for path in root.rglob("*") if path.is_symlink()]:
            if (goal := link.readlink()).is_absolute():
                link.unlink()
                link.symlink_to(os.path.relpath(f"{root}{goal}", link.parent))
        return root


def mirror():
    """The Debian mirror that this machine uses, or None if it uses none."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return next(iter(subprocess.check_output(query, text=True).split()), None)
