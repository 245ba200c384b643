"""Write ELAN files."""

from xml.sax.saxutils import escape, quoteattr


def format_media_link(url, time_origin=0, relative_url="", mime_type="video/mp4"):
    attributes = {"MEDIA_URL": url, "RELATIVE_MEDIA_URL": relative_url, "TIME_ORIGIN": time_origin}
    listing = " ".join(f"{name}={quoteattr(str(value))}" for name, value in attributes.items() if value)
    return f'<MEDIA_DESCRIPTOR MIME_TYPE="{mime_type}" {listing}/>'


def format_annotation(annotation_id, value, **attributes):
    tag = "REF_ANNOTATION" if "ANNOTATION_REF" in attributes else "ALIGNABLE_ANNOTATION"
    listing = " ".join(f'{name}="{reference}"' for name, reference in attributes.items())
    content = f"<ANNOTATION_VALUE>{escape(value)}</ANNOTATION_VALUE>"
    return f'<ANNOTATION><{tag} ANNOTATION_ID="{annotation_id}" {listing}>{content}</{tag}></ANNOTATION>'


def write_document(path, links, slot_times, tiers):
    """`slot_times` has milliseconds, or None, by slot ID. `links` and `tiers` are XML."""
    slots = "".join(
        f'<TIME_SLOT TIME_SLOT_ID="{slot}"' + ("/>" if time is None else f' TIME_VALUE="{time}"/>')
        for slot, time in slot_times.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f'<?xml version="1.0" encoding="UTF-8"?><ANNOTATION_DOCUMENT><HEADER TIME_UNITS="milliseconds">{links}</HEADER>'
        f"<TIME_ORDER>{slots}</TIME_ORDER>{tiers}</ANNOTATION_DOCUMENT>"
    )
    return path


def write_tiers(path, links, spans_by_tier, participant=""):
    """Write independent tiers, each from a list of (start, end, value) in seconds."""
    slot_times, tiers = {}, ""
    for name, spans in spans_by_tier.items():
        tiers += f'<TIER TIER_ID={quoteattr(name)} PARTICIPANT="{participant}">'
        for start, end, value in spans:
            first, last = f"ts{len(slot_times)}", f"ts{len(slot_times) + 1}"
            slot_times |= {first: round(1000 * start), last: round(1000 * end)}
            tiers += format_annotation(f"a{first}", value, TIME_SLOT_REF1=first, TIME_SLOT_REF2=last)
        tiers += "</TIER>"
    return write_document(path, links, slot_times, tiers)
