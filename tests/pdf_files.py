"""Generates PDF files."""

import hashlib
import zlib

FONT_NAMES = {"regular": "Helvetica", "bold": "Helvetica-Bold", "code": "Courier"}
IMAGE = b"q 500 0 0 700 50 50 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q\n"
# ISO 32000-1, 7.6.3.3.
PASSWORD_PADDING = bytes.fromhex("28BF4E5E4E758A4164004E56FFFA01082E2E00B6D0683E802F0CA9FE6453697A")
FILE_ID = b"0123456789abcdef"


def draw_text(text, x=72, y=700, size=10, font="regular", matrix="1 0 0 1"):
    """The fonts "unicode" and "vertical" have any BMP character, one em wide."""
    encoded = text.encode("cp1252" if font in FONT_NAMES else "utf-16-be").hex()
    return f"BT /{font} {size} Tf {matrix} {x} {y} Tm <{encoded}> Tj ET\n".encode()


def draw_lines(lines, x=72, y=700, size=10, **options):
    return b"".join(
        draw_text(line, x, y - 1.2 * size * i, size, **options) for i, line in enumerate(lines)
    )


def apply_rc4(key, data):
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    output, i, j = bytearray(), 0, 0
    for byte in data:
        i = (i + 1) % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        output.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(output)


class PdfWriter:
    """With a `user_password`, even an empty one, streams are encrypted with 40-bit RC4."""

    def __init__(self, user_password=None):
        self.objects, self.key, self.trailer = [], None, ""
        if user_password is None:
            return
        user, owner = ((text + PASSWORD_PADDING)[:32] for text in (user_password, b"owner"))
        owner_entry = apply_rc4(hashlib.md5(owner).digest()[:5], user)
        permissions = (-64).to_bytes(4, "little", signed=True)
        self.key = hashlib.md5(user + owner_entry + permissions + FILE_ID).digest()[:5]
        user_entry = apply_rc4(self.key, PASSWORD_PADDING)
        self.trailer = (
            f"/ID [<{FILE_ID.hex()}> <{FILE_ID.hex()}>] /Encrypt << /Filter /Standard /V 1 /R 2"
            f" /P -64 /O <{owner_entry.hex()}> /U <{user_entry.hex()}> >>"
        )

    def add_object(self, value=""):
        self.objects.append(value.encode() if isinstance(value, str) else value)
        return f"{len(self.objects)} 0 R"

    def set_object(self, reference, value):
        self.objects[int(reference.split()[0]) - 1] = value.encode()

    def add_stream(self, content, entries=""):
        return self.add_encoded_stream(zlib.compress(content), f"{entries} /Filter /FlateDecode")

    def add_encoded_stream(self, data, entries):
        if self.key:
            number = (len(self.objects) + 1).to_bytes(5, "little")
            data = apply_rc4(hashlib.md5(self.key + number).digest()[:10], data)
        header = f"<< {entries} /Length {len(data)} >>\nstream\n"
        return self.add_object(header.encode() + data + b"\nendstream")

    def add_resources(self):
        fonts = [
            f"/{key} << /Type /Font /Subtype /Type1 /BaseFont /{name} /Encoding /WinAnsiEncoding >>"
            for key, name in FONT_NAMES.items()
        ]
        blocks = [0x00, 0x05, 0x06, 0x30, 0xFB, 0xFE, *range(0x4E, 0xA0)]
        ranges = "".join(f"<{high:02x}00> <{high:02x}ff> <{high:02x}00>\n" for high in blocks)
        to_unicode = self.add_stream(f"{len(blocks)} beginbfrange\n{ranges}endbfrange".encode())
        for key, encoding in [("unicode", "Identity-H"), ("vertical", "Identity-V")]:
            fonts.append(
                f"/{key} << /Type /Font /Subtype /Type0 /BaseFont /Any /Encoding /{encoding}"
                f" /ToUnicode {to_unicode} /DescendantFonts [<< /Type /Font /BaseFont /Any"
                " /Subtype /CIDFontType2 /DW 1000 >>] >>"
            )
        return self.add_object(f"<< /Font << {' '.join(fonts)} >> >>")

    def add_outline(self, entries, pages):
        """Each entry is (title, page index, y, child entries). Returns the first's reference."""
        following = "null"
        for title, page_index, y, children in reversed(entries):
            following = self.add_object(
                f"<< /Title ({title}) /Dest [{pages[page_index]} /XYZ 0 {y} 0]"
                f" /Next {following} /First {self.add_outline(children, pages)} >>"
            )
        return following

    def finish(self, contents, outline=(), page_entries="", catalog_entries=""):
        """Each of `contents` is a page's content stream, or a reference to one."""
        resources, tree = self.add_resources(), self.add_object()
        pages = [
            self.add_object(
                f"<< /Type /Page /Parent {tree} /Resources {resources} {page_entries} /Contents"
                f" {content if isinstance(content, str) else self.add_stream(content)} >>"
            )
            for content in contents
        ]
        kids = f"/Kids [{' '.join(pages)}] /Count {len(pages)}"
        self.set_object(tree, f"<< /Type /Pages /MediaBox [0 0 612 792] {kids} >>")
        outlines = f"/Outlines << /First {self.add_outline(outline, pages)} >>"
        root = self.add_object(f"<< /Type /Catalog /Pages {tree} {outlines} {catalog_entries} >>")
        output, size = bytearray(b"%PDF-1.4\n"), len(self.objects) + 1
        table = [f"xref\n0 {size}\n0000000000 65535 f \n"]
        for number, value in enumerate(self.objects, 1):
            table.append(f"{len(output):010} 00000 n \n")
            output += b"%d 0 obj\n%s\nendobj\n" % (number, value)
        table.append(f"trailer\n<< /Size {size} /Root {root} {self.trailer} >>\n")
        return bytes(output) + f"{''.join(table)}startxref\n{len(output)}\n%%EOF\n".encode()


def build_pdf(*contents, **options):
    return PdfWriter().finish(contents, **options)


def build_slow_pdf():
    """A file of a few kilobytes that takes minutes to parse, in little memory."""
    writer = PdfWriter()
    stream = writer.add_stream(b"q Q " * 250_000)
    return writer.finish([f"[{' '.join([stream] * 20)}]"] * 300)
