// Values as text, exactly as Python writes them. Every byte made from an untrusted one is untrusted.
#pragma once

#include "text/jinja/value.h"

namespace ingot::jinja {

void append_str(MarkedText& out, const Value& value);
void append_repr(MarkedText& out, const Value& value);

// A string stays as it is.
Value to_string(const Value& value);
Value escaped_html(const Value& value);

// Transformers' `tojson`, which is json.dumps.
Value to_json(const Value& value, const Arguments& arguments);

// `pattern % values`, and `pattern.format(...)`.
Value percent_format(const Value& pattern, const Value& values);
Value brace_format(const Value& pattern, const Arguments& arguments);

}  // namespace ingot::jinja
