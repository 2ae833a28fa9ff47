"""An extension for the site's Python reference, which would otherwise show mdpspec's cached properties as methods."""

import griffe


class CachedProperties(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if any(each.callable_path.startswith("mdpspec.support.caching.") for each in func.decorators):
            attribute = griffe.Attribute(func.name, annotation=func.returns, docstring=func.docstring)
            attribute.labels.add("property")
            func.parent.set_member(func.name, attribute)
