#include "io/zip_writer.h"

#include <minizip/zip.h>

#include <exception>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/zip_names.h"

namespace ulpscope {
namespace {

constexpr size_t kMaxNameLength = 0xFFFF;
constexpr uLong kUtf8Flag = 1 << 11;

}  // namespace

// Adapts an OutputFile to minizip's callbacks.
struct ZipWriter::Archive {
  OutputFile& file;
  bool deflate;
  zipFile handle = nullptr;
  uint64_t position = 0;
  uint64_t file_position = 0;
  std::exception_ptr error;  // An exception is kept here, since it must not unwind through C code.

  uLong write(const void* data, uLong count) {
    try {
      if (position != file_position) file.seek(static_cast<int64_t>(position));
      file.write({static_cast<const std::byte*>(data), count});
    } catch (...) {
      error = std::current_exception();
      return 0;
    }
    file_position = position += count;
    return count;
  }

  zlib_filefunc64_def callbacks() {
    return {
        .zopen64_file = [](voidpf self, const void*, int) { return self; },
        .zwrite_file = [](voidpf self, voidpf, const void* data,
                          uLong count) { return static_cast<Archive*>(self)->write(data, count); },
        .ztell64_file = [](voidpf self, voidpf) -> ZPOS64_T { return static_cast<Archive*>(self)->position; },
        .zseek64_file = [](voidpf self, voidpf, ZPOS64_T offset, int origin) -> long {
          static_cast<Archive*>(self)->position = offset;
          // Writing a new archive only ever seeks from the start.
          return origin == ZLIB_FILEFUNC_SEEK_SET ? 0 : -1;
        },
        .zclose_file = [](voidpf, voidpf) { return 0; },
        .opaque = this,
    };
  }

  void check(int status) const {
    if (error) std::rethrow_exception(error);
    require(status == ZIP_OK, "cannot write a zip archive (minizip error {}).", status);
  }
};

ZipWriter::ZipWriter(OutputFile& file, bool deflate) : archive_(new Archive{file, deflate}) {
  zlib_filefunc64_def callbacks = archive_->callbacks();
  archive_->handle = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &callbacks);
  archive_->check(archive_->handle == nullptr ? ZIP_INTERNALERROR : ZIP_OK);
}

ZipWriter::~ZipWriter() {
  if (archive_->handle != nullptr) zipClose(archive_->handle, nullptr);
}

void ZipWriter::add(const std::string& name, std::string_view header, const Tensor& tensor, ProgressCounter& written) {
  const std::string member = encode_member_name(name);
  const std::string comment(member == name ? "" : kEncodedNameComment);
  require(member.size() <= kMaxNameLength && name.find('\0') == std::string::npos,
          "a zip archive cannot hold the name {}. Write a .safetensors file instead.", quote(name.substr(0, 100)));
  const zip_fileinfo attributes{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  // Switch to zip64 well short of 4 GiB, since deflate can also expand the data.
  const bool zip64 = tensor.size() * bytes_of(tensor.format()) >= int64_t{1} << 31;
  zipFile handle = archive_->handle;
  archive_->check(zipOpenNewFileInZip4_64(handle, member.c_str(), &attributes, nullptr, 0, nullptr, 0, comment.c_str(),
                                          archive_->deflate ? Z_DEFLATED : 0, Z_DEFAULT_COMPRESSION, /*raw=*/0,
                                          -MAX_WBITS, DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr, 0, 0, kUtf8Flag,
                                          zip64));
  archive_->check(zipWriteInFileInZip(handle, header.data(), header.size()));
  for_each_chunk(tensor, [&](const Bytes& codes) {
    archive_->check(zipWriteInFileInZip(handle, codes.data(), codes.size()));
    written.add(static_cast<int64_t>(codes.size()) / bytes_of(tensor.format()));
  });
  archive_->check(zipCloseFileInZip(handle));
}

void ZipWriter::finish() { archive_->check(zipClose(std::exchange(archive_->handle, nullptr), nullptr)); }

}  // namespace ulpscope
