"""Prints results as the rows of one table."""


def report(work: str, figures: str, result: float, unit: str = "x", least: float = 0, most: float = 0) -> None:
    missed = result < least or (most and result > most)
    target = f"at least {least:,g}{unit}" if least else f"at most {most:.3g}{unit}" if most else ""
    shown = f"{result:,.0f}" if result >= 100 else f"{result:.3g}"
    print(f"| {work} | {figures} | {shown}{unit} | {target}{' MISSED' if missed else ''} |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"
