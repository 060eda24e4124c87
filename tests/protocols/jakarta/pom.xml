<?xml version="1.0" encoding="UTF-8"?>
<!-- Each profile fetches some jars into a folder of target/. scripts/test-clients runs it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>waypost</groupId>
  <artifactId>jakarta-suite</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-nop</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <id>qpid</id>
      <properties><folder>qpid</folder></properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.qpid</groupId>
          <artifactId>qpid-jms-client</artifactId>
          <version>2.10.0</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- The context factory is tried with these two clients as well. -->
    <profile>
      <id>qpid-javax</id>
      <properties><folder>qpid-javax</folder></properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.qpid</groupId>
          <artifactId>qpid-jms-client</artifactId>
          <version>1.15.0</version>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>activemq-jakarta</id>
      <properties><folder>activemq-jakarta</folder></properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.activemq</groupId>
          <artifactId>activemq-client</artifactId>
          <version>6.3.3</version>
        </dependency>
      </dependencies>
    </profile>
    <!-- The broker that the suite is compared with. -->
    <profile>
      <id>artemis</id>
      <properties><folder>artemis</folder></properties>
      <dependencies>
        <dependency>
          <groupId>org.apache.artemis</groupId>
          <artifactId>artemis-server</artifactId>
          <version>2.57.0</version>
        </dependency>
        <dependency>
          <groupId>org.apache.artemis</groupId>
          <artifactId>artemis-amqp-protocol</artifactId>
          <version>2.57.0</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <defaultGoal>dependency:copy-dependencies</defaultGoal>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <outputDirectory>target/${folder}</outputDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
