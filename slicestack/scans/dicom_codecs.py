"""A pydicom decoding plug-in for the JPEG family, on imagecodecs.

One permissively licensed library then covers lossless and 12-bit JPEG, JPEG-LS and JPEG 2000, and
decodes outside the interpreter lock.
"""

from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder

PLUGIN = "imagecodecs"
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys([uid.JPEG2000Lossless, uid.JPEG2000], "jpeg2k_decode"),
    **dict.fromkeys([uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], "jpeg2k_decode"),
}


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode(frame: bytes, runner: DecodeRunner) -> bytes:
    import imagecodecs

    pixels = getattr(imagecodecs, _CODECS[runner.transfer_syntax])(frame)
    return bytes(pixels.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode"))
