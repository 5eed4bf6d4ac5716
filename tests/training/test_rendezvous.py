"""Why the trainer joins its workers itself. That it stays on loopback is checked in test_train.py."""

import subprocess
import sys

import pytest

# What Ray Train's TorchTrainer has each worker do.
LISTENERS = """
import fcntl, socket, struct, psutil, torch.distributed
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=0, world_size=1)
print(*(each.laddr.ip for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN))
"""


def test_torchs_rendezvous_listens_on_every_interface_even_when_given_loopback():
    isolated = ["unshare", "--net", "--map-root-user"]  # a network of its own, in which nothing can reach it
    if subprocess.run(" ".join([*isolated, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("this machine doesn't allow a network namespace")
    command = [*isolated, "env", "GLOO_SOCKET_IFNAME=lo", sys.executable, "-c", LISTENERS]
    assert {"::", "0.0.0.0"} & set(subprocess.check_output(command, text=True).split())
