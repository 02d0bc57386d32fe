#pragma once

/// Exports a symbol from the shared library.
#define GNOMON_API __attribute__((visibility("default")))
/// Hides an implementation type that is nested in an exported class.
#define GNOMON_PRIVATE __attribute__((visibility("hidden")))
