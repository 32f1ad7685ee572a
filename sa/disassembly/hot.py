"""Samples, put on the instructions that took the time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from sa.code.machine import Effect
from sa.disassembly.results import Disassembly
from sa.hotspot.vm import HotSpot
from sa.sampling.rates import fitting_sampler, without_losses
from sa.sampling.results import Recording

_SAMPLES_A_SECOND = 2000  # of the whole VM


class CodeSamples(NamedTuple):
    """Where in compiled code the threads were found."""

    total: int  # anywhere in the VM
    by_code: dict[int, Counter[int]]  # by compile id, and then by pc

    def hottest(self, count: int) -> list[int]:
        return sorted(self.by_code, key=lambda id: -self.by_code[id].total())[:count]

    def put_on(self, listing: Disassembly, effects: Sequence[Effect]) -> Disassembly:
        hits = _hits_by_instruction(effects, self.by_code.get(listing.nmethod.id, Counter()))
        lines = [line._replace(hits=hits[line.address]) for line in listing.lines]
        return listing._replace(lines=lines, share=hits.total() / max(self.total, 1))


def sample_code(vm: HotSpot, seconds: float) -> CodeSamples:
    return without_losses(vm, lambda: _sample_once(vm, seconds))


def _sample_once(vm: HotSpot, seconds: float) -> tuple[CodeSamples, Recording]:
    with fitting_sampler(vm, _SAMPLES_A_SECOND) as sampler:
        sampler.run(seconds)
    recording = sampler.drain()
    by_code: dict[int, Counter[int]] = {}
    for each in recording.instructions:
        by_code.setdefault(each.compile_id, Counter())[each.address] += each.hits
    return CodeSamples(recording.samples, by_code), recording


def _hits_by_instruction(effects: Sequence[Effect], found_at: Counter[int]) -> Counter[int]:
    """A thread is found at the instruction that it runs next, so the time is the previous one's."""
    previous = {
        effect.instruction.end: effect.instruction.address
        for effect in effects
        if effect.falls_through and not effect.is_call
    }
    for effect in effects:  # the head of a loop is mostly reached from its end
        address, goal = effect.instruction.address, effect.target
        if goal and not effect.is_call and goal <= address and effect.falls_through:
            previous[goal] = address
    hits: Counter[int] = Counter()
    for pc, count in found_at.items():
        hits[previous.get(pc, pc)] += count
    return hits
