"""What operations point out along the way."""

from crawler.model.absence import PROGRAM
from crawler.model.days import describe_days
from crawler.model.notices import (
    AwaitingInstall,
    AwaitingWriter,
    CompanionAdded,
    Downloading,
    InstallingSet,
    MovesAlong,
    NeverCrawled,
    Notice,
    NotRequirements,
    NoVariantSuits,
    Probing,
    ReleaseApproximated,
    SetAside,
    Setbacks,
    TorchShadowed,
    UnknownName,
    VariantChosen,
    WillNotRun,
)
from crawler.model.text import describe_size, redact, suggestion
from crawler.model.variants import variant_suggestion

_MOST_SETBACKS = 10


def describe_notice(notice: Notice | str) -> list[str]:
    if isinstance(notice, str):
        return [notice]
    return _of_the_catalog(notice) or _of_an_install(notice)


def _of_the_catalog(notice: Notice) -> list[str]:
    match notice:
        case NeverCrawled(failure=str(failure)):
            return [f"No crawl has succeeded yet. The last one ended with: {failure}"]
        case NeverCrawled():
            return [
                "No crawl has run yet, so the catalog holds only its built-in history and any"
                f" imports. Run `make crawl` or `{PROGRAM} crawl`."
            ]
        case UnknownName(kind=kind, name=name, known=known):
            hint = (suggestion if kind == "package" else variant_suggestion)(name, known)
            return [f"The catalog has no {kind} {name!r}.{hint}"]
        case Probing(selection=selection):
            return [
                f"Probing {describe_days(selection.days())} for {', '.join(selection.packages)}."
            ]
        case ReleaseApproximated(release=release, day=day):
            return [
                f"torch {release} is taken as its last nightly, of {day}. That only approximates"
                " the release, which is branched at about that time, and then gets cherry-picks."
            ]
        case Downloading(filename=filename, size=size):
            whole = f"all {describe_size(size)}" if size else "the whole"
            return [f"The host gives no hash of {filename}: downloading {whole} of it to get one."]
        case AwaitingWriter():
            return ["Waiting for another writer of the catalog to finish."]
        case Setbacks(problems=problems):
            lines = [f"Warning: {problem}" for problem in problems[:_MOST_SETBACKS]]
            more = len(problems) - len(lines)
            return [*lines, f"And {more:,} more warnings."] if more else lines
    return []


def _of_an_install(notice: Notice) -> list[str]:
    match notice:
        case NotRequirements(name=name, line=line):
            return [
                f"Warning: {redact(line)[:80]!r} is not a requirement, so of {name} only the"
                " nightlies are installed."
            ]
        case MovesAlong(package=package):
            return [f"{package} is installed, so it has to move with torch."]
        case TorchShadowed(folder=folder):
            return [f"Warning: the torch in {folder} may be imported, not the nightly."]
        case VariantChosen() | NoVariantSuits() | WillNotRun():
            from crawler.resolver.variants import describe_choice  # A lookup has no use for it.

            return describe_choice(notice)
        case SetAside(requirement=requirement, source=source):
            return [f"Note: {requirement}, from {source}, is set aside in favour of the nightly."]
        case CompanionAdded(package=package, version=version):
            return [f"Note: {package} is needed too, so its nightly is added: {version}."]
        case InstallingSet(day=day, target=target):
            return [f"Installing the nightly of {day} ({target})."]
        case AwaitingInstall():
            return ["Waiting for another run to finish installing."]
    return []
