"""On PYTHONPATH, takes away what Windows lacks. It is a simulation: the rest is still this system.

The libraries that choose their own code by system are imported first.
"""

import asyncio
import os
import select
import signal
import subprocess
import sys
import time

import numpy  # noqa: F401
import soundfile  # noqa: F401

_ABSENT = {
    os: """fork forkpty killpg setsid getpgid setpgid getuid geteuid getgid getegid chown fchown
        fchmod mkfifo nice uname statvfs sysconf getloadavg sched_getaffinity sched_yield pread
        pwrite readv writev fdatasync posix_fallocate lockf wait4 O_NONBLOCK O_CLOEXEC O_DIRECTORY
        O_NOFOLLOW""",
    signal: """SIGKILL SIGSTOP SIGCONT SIGHUP SIGQUIT SIGPIPE SIGALRM SIGCHLD SIGUSR1 SIGUSR2
        SIGWINCH alarm setitimer pause pthread_kill pthread_sigmask siginterrupt""",
    select: "poll epoll kqueue",
    time: "clock_gettime tzset",
    asyncio: "open_unix_connection start_unix_server",
}
for module, names in _ABSENT.items():
    for name in names.split():
        vars(module).pop(name, None)


def _not_on_windows(*_):
    raise NotImplementedError


for name in ("add_signal_handler", "add_reader", "add_writer"):
    setattr(asyncio.SelectorEventLoop, name, _not_on_windows)
subprocess.Popen.kill = subprocess.Popen.terminate
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
