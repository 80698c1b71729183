"""The data sets that are downloaded by name."""

import copy
import hashlib
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from rich.console import Console
from rich.progress import DownloadColumn, Progress
lazy import pooch
lazy import requests

from jaxrec.core.errors import UserError
from jaxrec.core.files import cache_folder
from jaxrec.data.settings import DataSettings

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class NamedSet:
    url: str
    checksum: str  # "none" where the published ones disagree
    terms: str
    citation: str


MOVIELENS = (
    "research use with acknowledgement; no commercial use or redistribution without GroupLens's permission",
    'F. M. Harper and J. A. Konstan, "The MovieLens Datasets: History and Context", ACM TiiS 5(4), 2015, '
    "doi:10.1145/2827872",
)
KUAIRAND = (
    "CC BY-SA 4.0",
    'C. Gao et al., "KuaiRand: An Unbiased Sequential Recommendation Dataset with Randomly Exposed Videos", '
    "CIKM 2022, doi:10.1145/3511808.3557624",
)
AMAZON = (
    "no licence is known; do not redistribute",
    'R. He and J. McAuley, "Ups and downs: Modeling the visual evolution of fashion trends with one-class '
    'collaborative filtering", WWW 2016, doi:10.1145/2872427.2883037',
)
GROUPLENS = "https://files.grouplens.org/datasets/movielens"
ZENODO = "https://zenodo.org/records/10439422/files"
SNAP = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
NAMED_SETS = {
    "ml-1m": NamedSet(f"{GROUPLENS}/ml-1m.zip", "md5:c4d9eecfca2ab87c1945afe126590906", *MOVIELENS),
    "ml-100k": NamedSet(f"{GROUPLENS}/ml-100k.zip", "md5:0e33842e24a9c977be4e0107933c0723", *MOVIELENS),
    "kuairand-pure": NamedSet(
        f"{ZENODO}/KuaiRand-Pure.tar.gz", "md5:0820331067a3784d9691136f772b35a7", *KUAIRAND
    ),
    "kuairand-1k": NamedSet(
        f"{ZENODO}/KuaiRand-1K.tar.gz", "md5:6b0b9c8222d67fcd4c676218edca3f1f", *KUAIRAND
    ),
    "amazon-books": NamedSet(f"{SNAP}/ratings_Books.csv", "none", *AMAZON),
}


def download(name: str, settings: DataSettings) -> Path:
    """The file of a named data set, from where `settings` say."""
    known = NAMED_SETS[name]
    url, checksum = settings.url or known.url, settings.checksum or known.checksum
    if not re.fullmatch(r"none|md5:[0-9a-fA-F]{32}|sha256:[0-9a-fA-F]{64}", checksum):
        raise UserError(f"data.checksum must be md5:DIGEST, sha256:DIGEST or none, not {checksum!r}.")
    if not re.match(r"https?://[^/\[\]]", url):
        raise UserError(
            f"data.url must begin with http:// or https://, not {url!r}. Give a local file as the data."
        )
    advice = "Or set data.url to a mirror, or download the file yourself and give its path."
    mirrored = copy.replace(known, url=url, checksum=checksum)
    return fetch(name, mirrored, advice, "Or set data.checksum if this copy is meant to differ.")


def fetch(name: str, known: NamedSet, if_unreachable: str, if_different: str = "") -> Path:
    """The cached file, fetched first if it is not there or fails its checksum. Errors end with the advice."""
    url, checksum = known.url, known.checksum
    print(f"Terms of {name}: {known.terms}.\nCite: {known.citation}.", file=sys.stderr)

    # Copies with one checksum are one file, wherever they came from.
    version = hashlib.sha256((url if checksum == "none" else checksum).encode()).hexdigest()[:12]
    folder = cache_folder() / name / version
    file = Path(urlsplit(url).path)
    level = pooch.get_logger().level
    pooch.get_logger().setLevel("WARNING")  # it would print the URL, which may hold a password
    bar = _ProgressBar(f"Downloading {name}")
    try:
        return Path(
            pooch.retrieve(
                url,
                known_hash=None if checksum == "none" else checksum,
                fname=file.name if file.suffix else Path(NAMED_SETS.get(name, known).url).name,
                path=folder,
                downloader=pooch.HTTPDownloader(progressbar=bar, timeout=TIMEOUT_SECONDS),
            )
        )
    except OSError as error:  # the errors of requests are among these
        raise UserError(
            f"Cannot download {name} from {url}: {_cause(error)}. Try again. {if_unreachable}"
        ) from error
    except ValueError as error:
        raise UserError(
            f"The download from {url} does not have the checksum {checksum}, and was deleted. "
            f"Try again. {if_different or if_unreachable}"
        ) from error
    finally:
        bar.close()
        pooch.get_logger().setLevel(level)


def _cause(error: OSError) -> str:
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut short"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection to the server (is the network down?)"
    return str(error)


class _ProgressBar:
    """A rich progress bar on standard error, with the methods of tqdm's that pooch calls."""

    def __init__(self, description: str) -> None:
        self.total = 0
        self.progress = Progress(
            *Progress.get_default_columns(),
            DownloadColumn(),
            console=Console(stderr=True, force_jupyter=False),
        )
        self.task = self.progress.add_task(description, total=None)

    def update(self, size: int) -> None:
        self.progress.start()
        self.progress.update(self.task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self.progress.reset(self.task)

    def close(self) -> None:
        if self.progress.live.is_started:
            self.progress.stop()
