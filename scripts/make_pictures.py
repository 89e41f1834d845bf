"""Makes tests/io/pictures: one small scene in each form that pictures take. Needs Pillow.

The scene is 24 wide and 16 high, in six squares, so that JPEG keeps it nearly exact.
"""

import struct
import zlib
from pathlib import Path

from PIL import Image

FOLDER = Path(__file__).resolve().parent.parent / "tests/io/pictures"
COLOURS = [(200, 30, 40), (20, 180, 60), (10, 50, 220), (250, 240, 0), (0, 0, 0), (255, 255, 255)]
ORIENTATION_TAG = 0x0112
# What a camera does to the upright scene, for each EXIF orientation from 2.
TURNS = [
    Image.Transpose.FLIP_LEFT_RIGHT,
    Image.Transpose.ROTATE_180,
    Image.Transpose.FLIP_TOP_BOTTOM,
    Image.Transpose.TRANSPOSE,
    Image.Transpose.ROTATE_90,
    Image.Transpose.TRANSVERSE,
    Image.Transpose.ROTATE_270,
]


def square_at(x: int, y: int) -> int:
    return y // 8 * 3 + x // 8


def save(image: Image.Image, name: str, **options: object) -> None:
    image.save(FOLDER / name, None, quality=100, subsampling=0, optimize=True, **options)


def chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def save_interlaced_16_bits() -> None:
    """Pillow writes neither interlacing nor 16-bit colour."""
    passes = zip((0, 4, 0, 2, 0, 1, 0), (0, 0, 4, 0, 2, 0, 1), (8, 8, 4, 4, 2, 2, 1), strict=True)
    rows = bytearray()
    for left, top, across in passes:
        for y in range(top, 16, 2 * top or across):
            rows.append(0)
            for x in range(left, 24, across):
                rows += struct.pack(">3H", *(257 * c for c in COLOURS[square_at(x, y)]))
    header = chunk(b"IHDR", struct.pack(">2I5B", 24, 16, 16, 2, 0, 0, 1))
    body = chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    (FOLDER / "interlaced-16.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + body)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    squares = bytes(square_at(x, y) for y in range(16) for x in range(24))
    palette = Image.frombytes("P", (24, 16), squares)
    palette.putpalette([c for colour in COLOURS for c in colour])
    scene = palette.convert("RGB")
    translucent = scene.copy()
    translucent.putalpha(77)

    save(scene, "plain.jpg")
    save(scene, "progressive.jpg", progressive=True)
    save(scene.convert("CMYK"), "cmyk.jpg")
    save(scene.convert("L"), "grey.jpg")
    save(scene.resize((384, 256), Image.Resampling.NEAREST), "large.jpg")
    save(palette, "palette.png", transparency=2)
    save(translucent, "alpha.png")
    save(translucent.convert("LA"), "grey-alpha.png")
    save(
        Image.frombytes("I;16", (24, 16), bytes(b for s in squares for b in (s, 0))), "mask-16.png"
    )
    save_interlaced_16_bits()
    for orientation, turn in enumerate(TURNS, 2):
        exif = Image.Exif()
        exif[ORIENTATION_TAG] = orientation
        exif.endian = "<>"[orientation % 2]
        suffix = "jpg" if orientation in (3, 6) else "png"
        save(scene.transpose(turn), f"turned-{orientation}.{suffix}", exif=exif)


if __name__ == "__main__":
    main()
