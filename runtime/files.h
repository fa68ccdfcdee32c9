// Whole files in and out, with errors that name the path and the cause.
#pragma once

#include <filesystem>
#include <string>

namespace kerf {

std::string read_file(const std::filesystem::path& path);

// Makes the folder if need be. A reader sees the old file or the new one, never a part.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kerf
