"""A stand-in nvidia-smi that answers expgrid's CSV queries from files."""

_SCRIPT = """#!/bin/sh
cd "${0%/*}"
echo >> calls
[ ! -e fault ] || { cat fault; exit 18; }
case $1 in
--query-gpu=index,uuid,memory.total,memory.used,name) cat gpus ;;
--query-gpu=utilization.gpu,index,uuid,memory.total,memory.used,name)
    sed "s|^|$(cat percent 2>/dev/null || echo 0), |" gpus ;;
--query-compute-apps=gpu_uuid,pid,used_memory,process_name) cat processes ;;
--query-gpu=uuid,mig.mode.current) cat mig ;;
*) echo "the stand-in does not know $1"; exit 2 ;;
esac
"""


class StandInGpus:
    def __init__(self, project, count, total=16384):
        self.folder = project.root.parent / "gpus"
        self._count, self._total = count, total
        self.folder.mkdir(exist_ok=True)
        (self.folder / "nvidia-smi").write_text(_SCRIPT)
        (self.folder / "nvidia-smi").chmod(0o755)
        project.env["PATH"] = f"{self.folder}:{project.env['PATH']}"
        self.occupy()

    def occupy(self, *numbers):
        """A colleague's process holds these GPUs, and no others."""
        self._write("processes", [f"GPU-{n}abc, 1, 900, python a, b" for n in numbers])
        used = [901 if n in numbers else 1 for n in range(self._count)]
        rows = [f"{n}, GPU-{n}abc, {self._total}, {u}, Tesla V100-SXM2" for n, u in enumerate(used)]
        self._write("gpus", rows)

    def _write(self, name, rows):
        (self.folder / "next").write_text("".join(f"{row}\n" for row in rows))
        (self.folder / "next").replace(self.folder / name)
