"""Knowing the files of volumes, which augreg does not read, so that it can say so."""

_KINDS = {
    **dict.fromkeys((".nii", ".nii.gz"), "NIfTI"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "DICOM"),
    **dict.fromkeys((".mha", ".mhd"), "MetaImage"),
    **dict.fromkeys((".nrrd", ".nhdr"), "NRRD"),
    **dict.fromkeys((".mgz", ".mgh"), "MGH"),
    ".mnc": "MINC",
}
SUFFIXES = tuple(_KINDS)
HEAD = 348  # bytes that `kind_of` looks at
NOT_SUPPORTED = "Volumes are not supported: use MONAI or TorchIO, or save the slices as PNG or TIFF"


def kind_of(name: str, head: bytes = b"") -> str | None:
    if head[128:132] == b"DICM":
        return "DICOM"
    if head[344:348] == b"n+1\0":
        return "NIfTI"
    return next((kind for suffix, kind in _KINDS.items() if name.lower().endswith(suffix)), None)
