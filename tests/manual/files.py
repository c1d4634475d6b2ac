"""The files that pages expect their reader to bring."""

MAKERS = {}


def bring(text, folder):
    for name, make in MAKERS.items():
        if name in text:
            make(folder / name)
