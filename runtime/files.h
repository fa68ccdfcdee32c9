// Whole files in and out, with errors that name the path and the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace kerf {

// Refuses a file of more than `most_bytes`, and so also a stream without an end.
std::string read_file(const std::filesystem::path& path, size_t most_bytes = SIZE_MAX);

// Makes the folder if need be. A reader sees the old file or the new one, never a part.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kerf
