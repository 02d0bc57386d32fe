#pragma once

#include "core/lockable_file.h"

namespace gnomon::sqlite {

/// The lock bytes of SQLite's file format, in the database file. In WAL mode, every open
/// connection holds a shared lock on `kSharedBytes`.
inline constexpr LockRange kPendingByte{0x40000000};
inline constexpr LockRange kReservedByte{kPendingByte.offset + 1};
inline constexpr LockRange kSharedBytes{kPendingByte.offset + 2, 510};
inline constexpr LockRange kAllDatabaseLockBytes{kPendingByte.offset, 512};

/// In the -shm file: the locks for writing, checkpoints, recovery and five reader slots, then the
/// byte on which every connection holds a shared lock.
inline constexpr LockRange kWalLockBytes{120, 8};
inline constexpr LockRange kWalAttachmentByte{128};

/// Returns the name of a SQLite VFS, registered on first use, that differs from the default:
/// - It takes the same byte ranges as OFD locks. They persist when other code in the process, such
/// as a
///   second copy of SQLite, closes the file, and a forked child can open the database again.
/// - It creates database files with mode 0600.
/// - It zeroes the unallocated space of B-tree pages. `PRAGMA secure_delete` leaves there the
///   copies of rows that rebalancing moved, which would outlive the deletion of those rows.
const char* get_vfs_name();

}  // namespace gnomon::sqlite
