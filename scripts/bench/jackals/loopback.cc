// Keeps a program on loopback. Whatever GAZEBO_IP and IGN_IP say, Gazebo listens on every interface, and its
// discovery sends to a multicast group. The libraries call these functions in place of libc's.

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

extern "C" int bind(int socket, const sockaddr *address, socklen_t size) noexcept {
  if (address->sa_family == AF_INET6) {
    errno = EAFNOSUPPORT;
    return -1;
  }
  if (address->sa_family != AF_INET) return syscall(SYS_bind, socket, address, size);
  sockaddr_in local = *reinterpret_cast<const sockaddr_in *>(address);
  local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  // Discovery's ports are fixed, and nothing needs to find this program.
  int type = 0;
  socklen_t type_size = sizeof type;
  getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &type_size);
  if (type == SOCK_DGRAM) local.sin_port = 0;
  return syscall(SYS_bind, socket, &local, sizeof local);
}

extern "C" ssize_t sendto(int socket, const void *data, size_t count, int flags, const sockaddr *address,
                          socklen_t size) {
  if (address && (address->sa_family == AF_INET || address->sa_family == AF_INET6)) return count;  // dropped
  return syscall(SYS_sendto, socket, data, count, flags, address, size);
}
