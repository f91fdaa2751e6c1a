"""A Slurm cluster of one node, with a network namespace, a folder and a key of its own."""

import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes={host} Default=YES State=UP
"""


def wait_for(condition, seconds, what):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"no {what} in {seconds} s"
        time.sleep(0.1)


class Slurm:
    def __init__(self, folder):
        self.folder, self.namespace, self.daemons = folder, f"gptsmith-slurm-{os.getpid()}", []
        self.env = os.environ | {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
        }

    def command(self, *words):
        return ["ip", "netns", "exec", self.namespace, *map(str, words)]

    def __call__(self, *words, check=True):
        result = subprocess.run(
            self.command(*words), env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=120
        )
        assert result.returncode == 0 or not check, result.stderr
        return result.stdout.strip()

    def start(self):
        # Slurm looks addresses up in a way that needs one besides loopback. This cable leads nowhere.
        self("ip", "link", "add", "cable", "type", "veth", "peer", "name", "end")
        self("ip", "address", "add", "10.0.0.1/24", "dev", "cable")
        for link in ("lo", "cable", "end"):
            self("ip", "link", "set", link, "up")
        host = socket.gethostname().split(".")[0]
        (self.folder / "slurm.conf").write_text(SETTINGS.format(host=host, folder=self.folder))
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        self.serve("munged", "--foreground", "--force", f"--socket={self.folder}/munge.socket", *files)
        wait_for((self.folder / "munge.socket").exists, 30, "munge")
        self.serve("slurmctld", "-D")
        self.serve("slurmd", "-D")
        wait_for(lambda: self("sinfo", "--noheader", "--format=%T", check=False) == "idle", 60, "idle node")

    def serve(self, program, *flags):
        with (self.folder / f"{program}.out").open("w") as log:
            self.daemons.append(
                subprocess.Popen(self.command(program, *flags), env=self.env, stdout=log, stderr=log)
            )

    def stop(self):
        """The namespace holds the daemons and what they started, and nothing else."""
        for pid in subprocess.check_output(["ip", "netns", "pids", self.namespace]).split():
            with suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        for daemon in self.daemons:
            daemon.wait()
        subprocess.run(["ip", "netns", "delete", self.namespace], check=True)

    def describe(self, job):
        words = self("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)
