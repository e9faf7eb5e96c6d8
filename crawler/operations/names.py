"""Checking the packages and variants that someone names against those that the index has."""

from crawler.catalog.reader import Reader
from crawler.model.errors import InputError
from crawler.model.notices import UnknownName
from crawler.model.packages import TORCH_FAMILY
from crawler.model.selection import Selection
from crawler.model.settings import Settings
from crawler.model.text import suggestion
from crawler.model.variants import plain_variant
from crawler.model.wheel import LIVE


def check_names(reader: Reader, selection: Selection, settings: Settings) -> None:
    """Refuse a name that the index is known not to have; point out one that only may be a typo."""
    for package in selection.packages:
        if package in TORCH_FAMILY or package in reader.packages():
            continue
        if plain_variant(package):
            raise InputError(f"{package!r} is a variant, not a package: use --variant {package}")
        links = reader.root_links()
        if package not in links:
            known = {*reader.packages(), *links, *TORCH_FAMILY}
            if links and (hint := suggestion(package, known)):
                raise InputError(f"The index has no package {package!r}.{hint}")
            settings.notify(UnknownName("package", package, known))
    for variant in selection.variants:
        if not reader.has_variant(variant):
            known = {*reader.variants(), "cpu", "xpu"} - {variant}
            if not plain_variant(variant):
                raise InputError(f"{variant!r} is not a known variant.{suggestion(variant, known)}")
            if reader.index_url():
                built = set(reader.variants_with(Selection(packages=("torch",), states=LIVE)))
                settings.notify(UnknownName("variant", variant, built or known))
