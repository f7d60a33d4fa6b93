"""JUnit XML for a CI system: an object that is still there fails, and one that is gone passes."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from olm_gc.model.text import printable
from olm_gc.reports import sentences
from olm_gc.reports.schema import Document, Fleet, clusters_of

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error"}


def render(report: Document | Fleet) -> str:
    root = Element("testsuites", name="olm-gc")
    root.extend([_suite(document) for document in clusters_of(report)])
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTS.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(document: Document) -> Element:
    about = document.preview.package if document.preview else document.context
    name = printable(f"olm-gc {document.command} {about}".strip())
    suite = Element("testsuite", name=name)

    def case(title: object) -> Element:
        return SubElement(suite, "testcase", classname=name, name=printable(str(title)))

    for entry in document.entries:
        element = case(entry.ref)
        if entry.state != "deleted":
            failure = SubElement(
                element, "failure", type=printable(entry.verdict), message=printable(entry.message)
            )
            failure.text = "\n".join(printable(str(detail)) for detail in sentences.details(entry))
    for gone in (*(document.removed or ()), *document.skipped):
        case(gone.ref)
    for problem in document.problems:
        SubElement(case(f"read {problem.resource}"), "error", message=printable(problem.message))
    for kind in document.not_seen:
        SubElement(case(f"read {kind.resource}"), "skipped", message=printable(f"not seen: {kind.cause}"))
    # Several CI systems fail a suite that has no tests.
    if not len(suite):
        case("nothing is left")
    if document.warnings:
        SubElement(suite, "system-err").text = "\n".join(map(printable, document.warnings))
    return suite
