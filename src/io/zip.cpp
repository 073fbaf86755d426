#include "io/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "io/encodings.h"
#include "io/inflate.h"

namespace ulpscope {
namespace {

constexpr size_t kMaxNameLength = 0xFFFF;
constexpr uLong kEncryptedFlag = 1;
constexpr uLong kUtf8Flag = 1 << 11;

// Lets minizip reach a Stream, which has `position`, `size`, `read` and `write`.
template <typename Stream>
zlib_filefunc64_def callbacks_for(Stream& stream) {
  return {
      .zopen64_file = [](voidpf self, const void*, int) { return self; },
      .zread_file = [](voidpf self, voidpf, void* data,
                       uLong count) { return static_cast<Stream*>(self)->read(data, count); },
      .zwrite_file = [](voidpf self, voidpf, const void* data,
                        uLong count) { return static_cast<Stream*>(self)->write(data, count); },
      .ztell64_file = [](voidpf self, voidpf) -> ZPOS64_T { return static_cast<Stream*>(self)->position; },
      .zseek64_file = [](voidpf self, voidpf, ZPOS64_T offset, int origin) -> long {
        Stream& target = *static_cast<Stream*>(self);
        if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += target.position;
        if (origin == ZLIB_FILEFUNC_SEEK_END) offset += target.size;
        if (offset > target.size) return -1;
        target.position = offset;
        return 0;
      },
      .zclose_file = [](voidpf, voidpf) { return 0; },
      .zerror_file = [](voidpf, voidpf) { return 0; },
      .opaque = &stream,
  };
}

struct InputStream {
  const std::byte* bytes;
  uint64_t size;
  uint64_t position = 0;

  uLong read(void* data, uLong count) {
    count = std::min<uint64_t>(count, size - position);
    std::memcpy(data, bytes + position, count);
    position += count;
    return count;
  }
  static uLong write(const void*, uLong) { return 0; }
};

struct OutputStream {
  OutputFile& file;
  uint64_t size = 0;
  uint64_t position = 0;
  uint64_t file_position = 0;
  std::exception_ptr error;  // Must not unwind through minizip's C.

  static uLong read(void*, uLong) { return 0; }
  uLong write(const void* data, uLong count) {
    try {
      if (position != file_position) file.seek(static_cast<int64_t>(position));
      file.write({static_cast<const std::byte*>(data), count});
    } catch (...) {
      error = std::current_exception();
      return 0;
    }
    file_position = position += count;
    size = std::max(size, position);
    return count;
  }
};

Tensor current_member(unzFile archive, const unz_file_info64& header, const Bytes& contents, std::string where) {
  require((header.flag & kEncryptedFlag) == 0, "it is encrypted. Unpack the archive first.");
  require(header.compression_method == 0 || header.compression_method == Z_DEFLATED,
          "it uses compression method {}, and only deflate is supported. Unpack the archive first.",
          header.compression_method);
  require(unzOpenCurrentFile2(archive, nullptr, nullptr, /*raw=*/1) == UNZ_OK, "its header is damaged.");
  Bytes stored = contents.slice(unzGetCurrentFileZStreamPos64(archive), header.compressed_size);
  unzCloseCurrentFile(archive);
  if (header.compression_method == 0) return byte_tensor(stored);
  return inflated(std::move(stored), header.uncompressed_size, header.crc, std::move(where));
}

}  // namespace

std::string_view first_zip_member(std::string_view contents) {
  constexpr size_t kNameLengthAt = 26;
  constexpr size_t kNameAt = 30;
  if (!contents.starts_with("PK\3\4") || contents.size() < kNameAt) return {};
  return contents.substr(kNameAt, load_unaligned<uint16_t>(&contents[kNameLengthAt]));
}

std::vector<ZipMember> read_zip(const Bytes& contents, const std::string& path) {
  require(contents.text().starts_with("PK"), "this is not a zip archive: it starts with {}.",
          quote(contents.text().substr(0, 8)));
  InputStream stream{contents.data(), contents.size()};
  zlib_filefunc64_def callbacks = callbacks_for(stream);
  const std::unique_ptr<void, int (*)(unzFile)> archive(unzOpen2_64("", &callbacks), unzClose);
  unz_global_info64 directory{};
  require(archive && unzGetGlobalInfo64(archive.get(), &directory) == UNZ_OK,
          "the zip archive has no directory at its end. Was the copy cut short?");

  std::vector<ZipMember> members;
  std::string buffer(kMaxNameLength, '\0');
  for (uint64_t index = 0; index < directory.number_entry; ++index) {
    unz_file_info64 header{};
    require((index == 0 ? unzGoToFirstFile(archive.get()) : unzGoToNextFile(archive.get())) == UNZ_OK &&
                unzGetCurrentFileInfo64(archive.get(), &header, buffer.data(), buffer.size(), nullptr, 0, nullptr, 0) ==
                    UNZ_OK,
            "the zip directory is damaged at member {} of {}. Copy or write the file again.", index + 1,
            directory.number_entry);
    std::string name = buffer.substr(0, header.size_filename);
    if (name.ends_with('/')) continue;
    const std::string where = "member " + quote(name);
    Tensor bytes =
        with_context(where, [&] { return current_member(archive.get(), header, contents, path + ": " + where); });
    members.push_back({std::move(name), std::move(bytes)});
  }
  return members;
}

struct ZipWriter::Archive {
  OutputStream stream;
  bool deflate;
  zipFile handle = nullptr;

  void check(int status) const {
    if (stream.error) std::rethrow_exception(stream.error);
    require(status == ZIP_OK, "cannot write a zip archive (minizip error {}).", status);
  }
};

ZipWriter::ZipWriter(OutputFile& file, bool deflate) : archive_(new Archive{{file}, deflate}) {
  zlib_filefunc64_def callbacks = callbacks_for(archive_->stream);
  archive_->handle = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &callbacks);
  archive_->check(archive_->handle == nullptr ? ZIP_INTERNALERROR : ZIP_OK);
}

ZipWriter::~ZipWriter() {
  if (archive_->handle != nullptr) zipClose(archive_->handle, nullptr);
}

void ZipWriter::add(const std::string& name, std::string_view header, const Tensor& tensor) {
  require(name.size() <= kMaxNameLength && name.find('\0') == std::string::npos,
          "a zip archive cannot hold the name {}. Write a .safetensors file instead.", quote(name.substr(0, 100)));
  const zip_fileinfo attributes{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};
  // Well short of 4 GiB, since deflate can also expand.
  const bool zip64 = tensor.size() * bytes_of(tensor.format()) >= int64_t{1} << 31;
  zipFile handle = archive_->handle;
  archive_->check(zipOpenNewFileInZip4_64(handle, name.c_str(), &attributes, nullptr, 0, nullptr, 0, nullptr,
                                          archive_->deflate ? Z_DEFLATED : 0, Z_DEFAULT_COMPRESSION, /*raw=*/0,
                                          -MAX_WBITS, DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY, nullptr, 0, 0, kUtf8Flag,
                                          zip64));
  archive_->check(zipWriteInFileInZip(handle, header.data(), header.size()));
  for_each_chunk(tensor,
                 [&](const Bytes& codes) { archive_->check(zipWriteInFileInZip(handle, codes.data(), codes.size())); });
  archive_->check(zipCloseFileInZip(handle));
}

void ZipWriter::finish() { archive_->check(zipClose(std::exchange(archive_->handle, nullptr), nullptr)); }

}  // namespace ulpscope
