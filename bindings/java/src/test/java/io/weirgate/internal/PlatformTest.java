package io.weirgate.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PlatformTest {
    @ParameterizedTest
    @CsvSource({
        "linux-x64, Linux, amd64, /usr/lib/x86_64-linux-gnu/libc.so.6",
        "linux-x64, Linux, amd64, /usr/lib64/libc-2.17.so",
        "linux-arm64, Linux, aarch64, /home/musl/libc.so.6 (deleted)",
        "linux-arm64-musl, Linux, aarch64, /lib/ld-musl-aarch64.so.1",
        "linux-x64-musl, Linux, amd64, /usr/lib/x86_64-linux-musl/libc.so",
        "darwin-x64, Mac OS X, x86_64, ''",
        "win32-x64, Windows Server 2022, amd64, ''",
    })
    void theBuildIsChosenByTheCLibraryThatIsLoaded(String expected, String system, String processor, String file) {
        String maps = "7f3a1c000000-7f3a1c014000 r--p 00000000 fe:00 1835    " + file + "\n";
        assertThat(Platform.name(system, processor, maps)).isEqualTo(expected);
    }

    @Test
    void aPlatformWithNoBuildIsNamed() {
        assertThat(Library.find(Platform.name())).isNotNull();
        assertThatThrownBy(() -> Library.find("linux-riscv64-musl"))
                .isInstanceOf(UnsatisfiedLinkError.class)
                .hasMessageContaining("no native library for linux-riscv64-musl")
                .hasMessageContaining("bindings/java/install");
    }
}
