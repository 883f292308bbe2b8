def render_page(report: object, *, command: list[str] | None, ui_url: str | None) -> str:
    return ""
