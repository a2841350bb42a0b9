"""The system calls that a container may make. Every other one fails with EPERM.

Left out on purpose, because they widen the way into the host's kernel or act on the whole host: new namespaces,
mounts, keyrings, BPF, perf events, io_uring, userfaultfd, fanotify, file handles, modules, clocks, swap, port I/O,
the kernel's log, uncommon socket families, and every 32-bit call.
"""

import errno
import socket

from machines.runtimes.oci.config import Config

_ALLOWED = {
    "descriptors": """
        close close_range copy_file_range dup dup2 dup3 fadvise64 fallocate fcntl fdatasync flock fsync ftruncate
        ioctl lseek pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readv sendfile splice
        sync sync_file_range syncfs tee vmsplice write writev
        io_cancel io_destroy io_getevents io_pgetevents io_setup io_submit""",
    "paths": """
        access chdir chroot creat faccessat faccessat2 fchdir fstat fstatfs getcwd getdents getdents64 link linkat
        lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 readlink readlinkat rename renameat renameat2
        rmdir stat statfs statx symlink symlinkat truncate umask unlink unlinkat""",
    "attributes": """
        chmod chown fchmod fchmodat fchmodat2 fchown fchownat futimesat lchown utime utimensat utimes
        fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr lremovexattr lsetxattr
        removexattr setxattr""",
    "waiting": """
        epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 futex futex_waitv
        inotify_add_watch inotify_init inotify_init1 inotify_rm_watch pause poll ppoll pselect6 select""",
    "memory": """
        brk get_mempolicy madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap msync
        munlock munlockall munmap pkey_alloc pkey_free pkey_mprotect""",
    "processes": """
        arch_prctl execve execveat exit exit_group fork get_robust_list getpgid getpgrp getpid getppid getsid gettid
        personality pidfd_open prctl rseq set_robust_list set_tid_address setpgid setsid vfork wait4 waitid""",
    "debugging": "kcmp process_vm_readv process_vm_writev ptrace",
    "self-restriction": "landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp",
    "identity": """
        capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid setgid setgroups
        setregid setresgid setresuid setreuid setuid""",
    "scheduling": """
        getcpu getpriority getrlimit getrusage ioprio_get ioprio_set prlimit64 sched_get_priority_max
        sched_get_priority_min sched_getaffinity sched_getattr sched_getparam sched_getscheduler sched_rr_get_interval
        sched_setaffinity sched_setattr sched_setparam sched_setscheduler sched_yield setpriority setrlimit""",
    "signals": """
        kill pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo rt_sigreturn
        rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4 tgkill tkill""",
    "time": """
        alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer time timer_create
        timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime timerfd_settime
        times""",
    "sockets": """
        accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg recvmsg sendmmsg
        sendmsg sendto setsockopt shutdown""",
    "ipc": """
        mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl
        semget semop semtimedop shmat shmctl shmdt shmget""",
    "system": "getrandom sethostname sysinfo uname",
}
# ENOSYS makes libraries fall back on older calls. A filter cannot read the flags of clone3, which lie in memory.
_ABSENT = ("clone3", "io_uring_enter", "io_uring_register", "io_uring_setup")
_NAMESPACE_FLAGS = 0x7E020080  # every CLONE_NEW* flag
_SOCKET_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)


def _allow(names: list[str], **first_argument: int | str) -> Config:
    conditions = [{"index": 0, **first_argument}] if first_argument else []
    return {"names": names, "action": "SCMP_ACT_ALLOW", "args": conditions}


PROFILE: Config = {
    "defaultAction": "SCMP_ACT_ERRNO",
    "syscalls": [
        _allow(" ".join(_ALLOWED.values()).split()),
        _allow(["clone", "unshare"], op="SCMP_CMP_MASKED_EQ", value=_NAMESPACE_FLAGS, valueTwo=0),
        *(_allow(["socket", "socketpair"], op="SCMP_CMP_EQ", value=family) for family in _SOCKET_FAMILIES),
        {"names": _ABSENT, "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS},
    ],
}
