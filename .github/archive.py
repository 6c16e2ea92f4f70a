"""usage: archive.py WHEEL TARGET FOLDER

Packs the command of a wheel for those who have no pip, with the licences and shell completions.
The command writes the completions itself, so the wheel must be for this machine.

It leaves the archive in FOLDER, and the same files unpacked in FOLDER/unpacked.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

REPOSITORY = Path(__file__).parent.parent
IS_WINDOWS = sys.platform == "win32"
# Each shell looks for its script under a name of this form.
COMPLETIONS = {
    "bash": "evalkit.bash",
    "elvish": "evalkit.elv",
    "fish": "evalkit.fish",
    "powershell": "_evalkit.ps1",
    "zsh": "_evalkit",
}

if len(sys.argv) != 4:
    sys.exit(__doc__)
wheel, target, folder = Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]).resolve()
package, version, *_ = wheel.name.split("-")
name = f"evalkit-{version}-{target}"
contents = folder / name
(contents / "completions").mkdir(parents=True)
command = contents / ("evalkit.exe" if IS_WINDOWS else "evalkit")

with ZipFile(wheel) as files:
    command.write_bytes(files.read(f"{package}-{version}.data/scripts/{command.name}"))
    command.chmod(0o755)
    for licence in ("LICENSE-APACHE", "LICENSE-MIT"):
        # The crate's licences are symbolic links, which git on Windows may check out as a path.
        text = files.read(f"{package}-{version}.dist-info/licenses/{licence}")
        if text != (REPOSITORY / licence).read_bytes():
            sys.exit(f"error: the wheel's {licence} is not the text of the licence")
        (contents / licence).write_bytes(text)

shutil.copy(REPOSITORY / "README.md", contents)
for shell, file in COMPLETIONS.items():
    script = subprocess.check_output([command, "completions", shell])
    (contents / "completions" / file).write_bytes(script)

print(shutil.make_archive(str(contents), "zip" if IS_WINDOWS else "gztar", folder, name))
contents.rename(folder / "unpacked")
