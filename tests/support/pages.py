"""Parsing a page that is all there already."""

from crawler.index.pages import PageParser


def parse_page(chunks, url, scope):
    parser = PageParser(url, scope)
    for chunk in chunks:
        parser.feed(chunk)
    return parser.finish()
