"""How files of each format are named. Compare suffixes in lower case."""

_READ = ".wav .wave .bwf .rf64 .w64 .flac .aif .aiff .aifc .caf .au .snd .sph .ogg .oga .opus .mp3"
# Listed so that such a recording is refused with the line that converts it, not passed over.
_TO_CONVERT = ".m4a .aac .wma .wv"
_OTHERS = """
    .csv .tsv .json .jsonl .ndjson .xml .yaml .yml .toml .html .htm .tex .doc .docx .odt
    .xls .xlsx .xlsm .ods .parquet .feather .arrow .sqlite .db .sav .dta .rds .rdata
    .rttm .textgrid .eaf .ctm .stm .srt .vtt .jams
    .h5 .hdf5 .sofa .nc .mat .npy .npz .pkl .pickle .joblib .pt .pth .onnx .safetensors
    .png .svg .pdf .jpg .jpeg .gif .tif .tiff .bmp .webp .eps .ps .mp4 .mov .mkv .webm
    .zip .tar .tgz .gz .bz2 .xz .zst .7z
"""

AUDIO_SUFFIXES = frozenset(f"{_READ} {_TO_CONVERT}".split())
FEATURE_SUFFIX, SOFA_SUFFIX = ".h5", ".sofa"
# Not plain .csv, which is what the scene of party.wav is likely to be called.
TRUTH_SUFFIX = ".truth.csv"
PICTURE_SUFFIXES = (".png", ".svg", ".pdf")
JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
# The style of table that an output's name asks for.
STYLE_OF_SUFFIX = {**dict.fromkeys(JSON_SUFFIXES, "jsonl"), ".rttm": "rttm", ".textgrid": "textgrid"}
# Other programs trust these, so an output takes one only if it has that format.
WELL_KNOWN_SUFFIXES = AUDIO_SUFFIXES.union(_OTHERS.split())

# What messages call each kind of HDF5 file.
KIND_NAMES = {
    "features": "a feature file",
    "model": "a model",
    "posterior": "a posterior file",
    "population": "the population of heads",
    "sofa": "a SOFA file",
    None: "an HDF5 file of another program",
}
