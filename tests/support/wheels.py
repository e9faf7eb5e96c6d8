"""Tiny wheels that really install."""

import base64
import hashlib
import io
import re
import zipfile


def nightly(day, package="torch", base="2.9.0", variant="cu130", tags=None, local=True):
    """A wheel's path below the index. `day` is a date or ISO text."""
    version = f"{base}.dev{str(day).replace('-', '')}" + (f"+{variant}" if local else "")
    return f"{variant}/{package}-{version}-{tags or 'cp311-cp311-manylinux_2_28_x86_64'}.whl"


def parts(path):
    """Name, version and tags."""
    name, version, *tags = path.rpartition("/")[2].removesuffix(".whl").split("-")
    return name, version, "-".join(tags[-3:])


def commit_of(path):
    return hashlib.sha1(parts(path)[1].partition("+")[0].encode()).hexdigest()


def metadata(path, requires=()):
    name, version, _ = parts(path)
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [r if r.startswith("Requires-Python") else f"Requires-Dist: {r}" for r in requires]
    extras = re.findall(r"extra == .(\w+)", " ".join(requires))
    lines += [f"Provides-Extra: {extra}" for extra in dict.fromkeys(extras)]
    return "\n".join([*lines, "", "A long description."]).encode()


def wheel(path, requires=(), members=None):
    name, version, tags = parts(path)
    info = f"{name}-{version}.dist-info"
    if members is None:
        source = f"__version__ = '{version}'\ngit_version = '{commit_of(path)}'\n"
        members = {f"{name}/__init__.py": source, f"{name}/version.py": source}
    members = {
        **members,
        f"{info}/METADATA": metadata(path, requires),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n",
    }
    rows = (f"{member},{_hash_and_size(content)}\n" for member, content in members.items())
    members[f"{info}/RECORD"] = "".join(rows) + f"{info}/RECORD,,\n"
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _hash_and_size(content):
    content = content.encode() if isinstance(content, str) else content
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"sha256={digest.decode()},{len(content)}"


def cuda_header(*architectures):
    flags = ";".join(f"-gencode;arch=compute_{a.split('_')[1]},code={a}" for a in architectures)
    return f'#define AT_ROCM_ENABLED() 0\n#define NVCC_FLAGS_EXTRA "{flags}"\n'
