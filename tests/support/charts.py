"""Write small charts."""

import json
import shutil


def chart(folder, *templates, values=None, crds=(), notes=None, **about):
    """Each template is a text or an object. A subchart goes into `charts/NAME` once its parent is written."""
    shutil.rmtree(folder, ignore_errors=True)
    files = {"Chart.yaml": {"apiVersion": "v2", "name": folder.name, "version": "1.0.0", **about}}
    files |= {"values.yaml": values or {}, **({"templates/NOTES.txt": notes} if notes else {})}
    files |= {f"templates/{number}.yaml": each for number, each in enumerate(templates)}
    files |= {f"crds/{number}.yaml": each for number, each in enumerate(crds)}
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def telling(name="told", **expressions):
    """The template of a ConfigMap that holds what each expression gives."""
    data = "".join(f"  {key}: {{{{ {each} | quote }}}}\n" for key, each in expressions.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{data}"
