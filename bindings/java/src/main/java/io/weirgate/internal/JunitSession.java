package io.weirgate.internal;

import org.junit.platform.launcher.LauncherSession;
import org.junit.platform.launcher.LauncherSessionListener;

/** JUnit loads this as a service when it starts to run tests. Being on the class path is not enough. */
public final class JunitSession implements LauncherSessionListener {
    @Override
    public void launcherSessionOpened(LauncherSession session) {
        Program.markTestRun();
    }
}
