"""What the bytecodes of a batch's records name. Each distinct entry and name is read once."""

import numpy as np

from sa.errors import Damaged
from sa.oops.bytecodes import OPCODES, instruction_at
from sa.oops.constant_pool import CLASS_TAGS, ConstantPool, MemberRef, Tag
from sa.oops.method_data import Kind
from sa.oops.pool_columns import METHOD_TAGS, PoolColumns
from sa.oops.tables import symbol_column
from sa.profiles.batch import ProfileBatch
from sa.profiles.objects import Objects, objects, results
from sa.profiles.operands import named_by
from sa.profiles.records import HANDLER, Records
from sa.target.columns import Column, Mask, ranks

_FIRST_CALL, _LAST_CALL = OPCODES["invokevirtual"], OPCODES["invokeinterface"]
_INDY, _CAST, _TEST = OPCODES["invokedynamic"], OPCODES["checkcast"], OPCODES["instanceof"]


def members_of(batch: ProfileBatch, records: Records) -> Objects:
    """A `MemberRef` or None for each record."""
    pools = PoolColumns(batch.vm, batch.body_heads.pool * batch.is_read)
    opcodes = records.opcode * (records.kind != HANDLER)
    is_call = (opcodes >= _FIRST_CALL) & (opcodes <= _LAST_CALL)
    is_indy, is_check = opcodes == _INDY, (opcodes == _CAST) | (opcodes == _TEST)
    indexes = np.zeros_like(opcodes)
    for kind, code, is_used in (("method", "<H", is_call), ("indy", "<i", is_indy)):
        owners = records.owner[is_used]
        entries = batch.bodies.operands(owners, records.bci[is_used], code)
        entries = np.where(entries < 0, ~entries, entries)
        indexes[is_used] = pools.cached(kind, pools.places[owners], entries)[1]
    indexes[is_check] = batch.bodies.operands(records.owner[is_check], records.bci[is_check], ">H")
    rows = np.flatnonzero(indexes)
    distinct, places = ranks(pools.places[records.owner[rows]] << 16 | indexes[rows])
    found, is_found = _entries(batch, pools, distinct >> 16, distinct & 0xFFFF)
    members: Objects = np.empty(len(opcodes), object)
    members[rows] = found[places]
    # A trap may be at any bytecode. And to ask about a damaged entry alone gives the cause.
    is_trap = (records.kind == Kind.BIT) | (records.kind == Kind.SPECULATIVE_TRAP)
    is_left = is_call | is_indy | is_check | is_trap
    is_left[rows[is_found[places]]] = False
    for row in np.flatnonzero(is_left).tolist():
        members[row] = _alone(batch, int(records.owner[row]), int(records.bci[row]))
    return members


def _entries(
    batch: ProfileBatch, known: PoolColumns, pools: Column, indexes: Column
) -> tuple[Objects, Mask]:
    """Classes, methods and call sites, and which are sound. Equal ones are one object."""
    tags = known.tags(pools, indexes)
    is_class, is_method = _is_any(tags, CLASS_TAGS), _is_any(tags, METHOD_TAGS)
    is_member = is_method | (tags == Tag.INVOKE_DYNAMIC)
    holders, names, signatures = known.members(pools, indexes * is_member)
    holders = np.where(is_class, known.class_symbols(pools, indexes * is_class), holders)
    is_needed = np.stack([is_class | is_method, is_member, is_member])
    # The first symbol is then 0, and stands for an empty text.
    wanted = np.append(0, np.stack([holders, names, signatures]).clip(0) * is_needed)
    symbols, places = ranks(wanted)
    texts, numbers = objects(symbol_column(batch.vm, symbols)), places[1:].reshape(3, -1)
    is_sound = (is_class | is_member) & (texts.astype(np.bool_)[numbers] | ~is_needed).all(axis=0)
    texts[0] = ""
    holder, name, signature = numbers
    pairs = ranks(name * len(texts) + signature)[1]
    triples, places = ranks(pairs * len(texts) + holder)
    examples = np.zeros_like(triples)
    examples[places] = np.arange(len(places))
    class_names, names_, signatures_ = texts[numbers[:, examples]]
    members = results(MemberRef, class_name=class_names, name=names_, signature=signatures_)
    return objects(members)[places], is_sound


def _is_any(tags: Column, wanted: tuple[int, ...]) -> Mask:
    return np.asarray((tags[:, None] == wanted).any(axis=1))


def _alone(batch: ProfileBatch, owner: int, bci: int) -> MemberRef | None:
    pool = ConstantPool(batch.vm, int(batch.body_heads.pool[owner]))
    try:
        return named_by(pool, instruction_at(batch.bodies.code(owner), bci))
    except Damaged as error:
        batch.lose(owner, f"the name at bci {bci} is missing: {error.cause}")
        return None
