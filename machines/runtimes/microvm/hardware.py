"""The virtual hardware. Saved memory fits only the very machine that it was saved on, so all of it is recorded."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

PROGRAM = "qemu-system-x86_64"
CODE_CACHE_MIB = 64

# QEMU does not version `microvm`, so nothing that the guest sees is left to a default.
_MACHINE = "microvm,acpi=on,pic=on,pit=on,rtc=on,isa-serial=on,ioapic2=on,pcie=off,usb=off"
# The emulated model is x86-64-v2, which current distributions and wheels ask for.
_EMULATED_CPU = "qemu64-v1,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+rdrand,-svm"
_KVM_CPU = "host,-vmx,-svm"
_KERNEL_ARGUMENTS = "console=ttyS0 quiet panic=-1 reboot=t cryptomgr.notests no_timer_check tsc=reliable"


@dataclass(frozen=True)
class Hardware:
    isolation: str
    """`kvm` or `emulated`."""
    machine: str
    cpu_model: str
    host_cpu: str
    """What the model `host` stood for."""
    tsc_khz: int
    """The rate of an emulated guest's clock, which is the host's. Under KVM it is 0: the guest has a clock of KVM's."""
    cpu: int
    memory_mib: int
    kernel: str
    tools: str

    @classmethod
    def current(cls, isolation: str, cpu: int, memory_mib: int, kernel: str = "", tools: str = "") -> "Hardware":
        model = _KVM_CPU if isolation == "kvm" else _EMULATED_CPU
        return cls(
            isolation, _MACHINE, model, _host_cpu(isolation), _tsc_khz(isolation), cpu, memory_mib, kernel, tools
        )

    @property
    def memory_bytes(self) -> int:
        return self.memory_mib * 2**20

    def incompatibility(self, isolation: str) -> str:
        """Why memory saved on this hardware cannot run on this host, or nothing."""
        if isolation != self.isolation:
            return f"Its memory was saved with the isolation `{self.isolation}`, and this host now has `{isolation}`."
        if self.host_cpu != _host_cpu(isolation):
            return f"Its memory was saved on another processor ({self.host_cpu})."
        if not math.isclose(self.tsc_khz, _tsc_khz(isolation), rel_tol=0.002):
            return "Its memory was saved on another processor, whose clock has another rate."
        return ""

    def arguments(self) -> list[str]:
        accelerator = "kvm" if self.isolation == "kvm" else f"tcg,tb-size={CODE_CACHE_MIB}"
        return [
            *(PROGRAM, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio"),
            *("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"),
            *("-machine", self.machine, "-accel", accelerator, "-cpu", self.cpu_model),
            *("-smp", str(self.cpu), "-m", f"{self.memory_mib}M"),
        ]

    def boot_arguments(self, kernel_arguments: str = "") -> list[str]:
        """QEMU's arguments for booting the kernel, in a jail that has the kernel bundle at /kernel."""
        # An emulated processor does not speculate, so the kernel's defences would only cost time. On a busy host
        # the kernel fails to measure its clock, and then waits for ever, so it is told the rate.
        emulated = f"mitigations=off tsc_early_khz={self.tsc_khz}" if self.isolation == "emulated" else ""
        line = f"{_KERNEL_ARGUMENTS} {emulated} {kernel_arguments}"
        return ["-kernel", "/kernel/vmlinuz", "-initrd", "/kernel/initramfs", "-append", line]


def _host_cpu(isolation: str) -> str:
    return "{vendor_id} family {cpu family} model {model}".format_map(_processor()) if isolation == "kvm" else ""


def _tsc_khz(isolation: str) -> int:
    """The rate of the time-stamp counter, or 0 under KVM.

    On x86, Linux derives BogoMIPS from that rate, whereas `cpu MHz` varies with the load.
    """
    return 0 if isolation == "kvm" else round(float(_processor()["bogomips"]) * 500)


@cache
def _processor() -> dict[str, str]:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in first.splitlines())}
