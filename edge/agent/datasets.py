"""The duties that read a dataset: counting it, and writing a round's samples."""

import io
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from trimtab.apis.edge.rounds import Batch, Position
from trimtab.edge import folders
from trimtab.edge.agent.knowledge import seed
from trimtab.edge.agent.permissions import let_workers_write, why_unreadable
from trimtab.edge.agent.site import Progress, Site
from trimtab.edge.agent.split import Split
from trimtab.edge.agent.triggers import judge, seconds_until_open, window_of
from trimtab.edge.data_index import index_lines, named_files
from trimtab.edge.protocol import CountSamples, Location, PrepareRound, Report
from trimtab.edge.samples import SampleFile
from trimtab.jobtools.storage import Place, is_remote, urls

SAMPLES_METRIC = "num_of_samples"
NOT_READABLE = "NotReadable"
INDEX_FILE = "dataIndex.txt"
_HOST_SECONDS, _REMOTE_SECONDS = 1, 30
# A file whose size has stayed the same for this long has stopped changing.
_SETTLED_SECONDS = 10
# A folder is listed whole, so a large one is looked at less often.
_FILES_A_SECOND, _MOST_NAMED = 1000, 3


def count_samples(duty: CountSamples, site: Site) -> Progress:
    period: float = _REMOTE_SECONDS if is_remote(duty.dataset.url) else _HOST_SECONDS
    if folders.is_folder(duty.format):
        listing = _listed(duty, site)
        count, remarks = len(listing.rows), list(_folder_remarks(listing))
        period += count / _FILES_A_SECOND
        # One file of each class stands for the others.
        firsts = {label: name for name, label in listing.rows}.values()
        probes = [Location(url=urls.join(urls.parent(duty.dataset.url), each)) for each in firsts]
    else:
        with _opened(duty, site) as file:
            count, remarks = _scan(file, Position(), site).samples, list(_remarks(file, site))
        probes = [duty.dataset]
    message = "; ".join([f"{count} samples", *remarks])
    details = {"numberOfSamples": count}
    report = Report(outcome="running", reason="Counted", message=message, details=details)
    if problem := next(filter(None, (why_unreadable(each, site) for each in probes)), None):
        report = Report(outcome="waiting", reason=NOT_READABLE, message=problem, details=details)
    return Progress(report, period)


def prepare_round(duty: PrepareRound, site: Site) -> Progress:
    ledger, present = _ledger(duty, duty.ledger, site) if duty.ledger else (None, None)
    with _opened(duty, site, ledger) as file:
        is_same_file = not duty.trained or _is_in(file, duty.trained[-1].end)
        trained = duty.trained if is_same_file else []
        start = trained[-1].end if trained else Position()
        end = _scan(file, start, site)
        held_out = Split(duty.train_prob).count_held_out(start.samples, end.samples)
        count = end.samples - start.samples - held_out
        batch = Batch(start=start, end=end, train_prob=duty.train_prob, training_samples=count)
        if waiting := _why_wait(duty, batch, [*trained, batch], site):
            return waiting
        for location in duty.discard:
            site.place(location).remove()
        for directory in duty.outputs:
            let_workers_write(directory, site)
        for swap in duty.seeds:
            seed(swap, site)
        if duty.ledger and ledger:
            with site.place(duty.ledger).write() as stored:
                stored.write(ledger)
        _write(file, site.place(duty.train_data), [batch], duty, present, held_out=False)
        _write(file, site.place(duty.eval_data), [*trained, batch], duty, present, held_out=True)
    message = f"{count} new samples to train on"
    if not is_same_file:
        what = "the list of the folder's samples" if ledger else "the dataset's file"
        message += f"; {what} was replaced, so all of it is new"
    details = {"batch": batch.to_dict()}
    report = Report(outcome="completed", reason="TriggerFired", message=message, details=details)
    return Progress(report)


def _why_wait(
    duty: PrepareRound, batch: Batch, evaluated: list[Batch], site: Site
) -> Progress | None:
    trigger, period = duty.trigger, duty.trigger.check_period_seconds
    closed = seconds_until_open(trigger.timer, site.now())

    def waiting(message: str, reason: str = "TriggerNotMet") -> Progress:
        # The timer's window may be shorter than the period, so never wait past its opening.
        report = Report(outcome="waiting", reason=reason, message=message)
        return Progress(report, min(closed or period, period))

    if trigger.condition:
        holds, why = judge(trigger.condition, {SAMPLES_METRIC: batch.training_samples})
        if not holds:
            return waiting(why)
    if not batch.training_samples:
        return waiting("there is no new sample to train on")
    if all(each.end.samples - each.start.samples == each.training_samples for each in evaluated):
        return waiting("no sample has been held out for evaluation yet")
    if trigger.timer and closed:
        return waiting(f"training waits for {window_of(trigger.timer)}", "WindowClosed")
    return None


def _listed(duty: CountSamples | PrepareRound, site: Site) -> folders.Listing:
    try:
        return folders.list_samples(site.place(duty.dataset))
    except ValueError as error:
        raise ValueError(f"{duty.dataset.url}: {error}") from None


def _folder_remarks(listing: folders.Listing) -> Iterator[str]:
    yield f"classes: {len({label for _, label in listing.rows})}"
    if listing.unlabelled:
        yield f"waiting in {folders.UNLABELLED} for a label: {listing.unlabelled}"
    if names := listing.left_out:
        yield f"left out, as no sample of a class: {len(names)}, such as {names[:_MOST_NAMED]}"


def _ledger(duty: PrepareRound, location: Location, site: Site) -> tuple[bytes, set[str]]:
    """A folder's samples as a CSV file that grows, and the files that are there now.

    The file keeps the rows that earlier rounds used, so that those rounds' batches stay valid.
    """
    rows, used = _listed(duty, site).rows, folders.as_csv([folders.COLUMNS])
    if duty.trained:
        with suppress(FileNotFoundError), site.place(location).open() as file:
            stored, end = file.read(), duty.trained[-1].end
            if _is_in(SampleFile(io.BytesIO(stored), "csv"), end):
                used = stored[: end.offset]
    known = set(used.splitlines(keepends=True))
    new = (line for each in rows if (line := folders.as_csv([each])) not in known)
    return b"".join([used, *new]), {name for name, _ in rows}


@contextmanager
def _opened(
    duty: CountSamples | PrepareRound, site: Site, ledger: bytes | None = None
) -> Iterator[SampleFile]:
    if ledger:
        yield SampleFile(io.BytesIO(ledger), "csv")
        return
    with site.place(duty.dataset).open() as file:
        try:
            samples, now = SampleFile(file, duty.format), site.now().timestamp()
            size, since = site.recall("size") or (None, now)
            site.note("size", [samples.size, since := since if size == samples.size else now])
            samples.is_settled = now - since >= _SETTLED_SECONDS
            yield samples
        except ValueError as error:
            raise ValueError(f"{urls.shown(duty.dataset.url)}: {error}") from None


def _remarks(file: SampleFile, site: Site) -> Iterator[str]:
    oddities = Counter(site.recall("oddities") or {})
    if file.has_unfinished_sample and file.is_settled:
        yield "the last row is not counted, as it lacks a field or a closing quote"
    elif file.has_unfinished_sample:
        yield "one more is counted once its line is ended, or the file stops changing"
    if file.titles:
        yield f"left out above the header: {file.titles}"
    if file.may_have_second_header:
        yield "the first sample is counted, though it looks like a second header"
    if oddities["comments"]:
        yield f"left out as comments: {oddities['comments']}"
    if oddities["odd"]:
        yield f"counted, though they look like a total or a comment: {oddities['odd']}"


def _is_in(file: SampleFile, position: Position) -> bool:
    return file.fingerprint(position.offset) == position.fingerprint


def _scan(file: SampleFile, start: Position, site: Site) -> Position:
    """The end of the file, found by reading on from where the last scan ended."""
    last = Position.from_dict(site.recall("scanned") or {})
    known = last if last.offset >= start.offset and _is_in(file, last) else start
    offset, samples = known.offset, known.samples
    for block, offset in file.blocks(known.offset):  # noqa: B007 (the last offset is the result)
        samples += len(block)
    end = Position(offset=offset, samples=samples, fingerprint=file.fingerprint(offset))
    earlier = Counter(site.recall("oddities") or {} if known.offset else {})
    site.note("oddities", dict(earlier + file.oddities))
    site.note("scanned", end.to_dict())
    return end


def _write(
    file: SampleFile,
    data: Place,
    batches: Sequence[Batch],
    duty: PrepareRound,
    present: Container[str] | None,
    *,
    held_out: bool,
) -> None:
    """For a folder, `present` has its files. A sample of an earlier round may have gone since."""

    def files_of(sample: bytes) -> list[str]:
        return named_files(file.fields(sample)) if present is None else file.fields(sample)[:1]

    with ExitStack() as stack:
        output, index = stack.enter_context(data.write()), None
        if is_remote(duty.dataset.url):
            index = stack.enter_context((data.parent / INDEX_FILE).write())
            index.write(index_lines([urls.shown(urls.parent(duty.dataset.url))]))
        if file.header:
            output.write(file.header + b"\n")
        for samples in (s for batch in batches for s in _part_of(file, batch, held_out=held_out)):
            if present is not None:
                samples = [each for each in samples if files_of(each)[0] in present]
            output.write(b"\n".join([*samples, b""]))
            if index:
                index.write(index_lines(name for each in samples for name in files_of(each)))


def _part_of(file: SampleFile, batch: Batch, *, held_out: bool) -> Iterator[list[bytes]]:
    split, first = Split(batch.train_prob), batch.start.samples
    for block, _ in file.blocks(batch.start.offset, batch.end.offset):
        held = set(split.held_out(first, first + len(block)))
        yield [each for number, each in enumerate(block, first) if (number in held) == held_out]
        first += len(block)
